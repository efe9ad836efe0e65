"""Where training runs: the device, its precision, and the other processes."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed


def best_device() -> torch.device:
    return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")


def has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_native_bfloat16(device))


@contextmanager
def one_thread_each() -> Iterator[None]:
    """For work that is already spread over the cores, where PyTorch's own threads would only spin."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def join_processes(device: torch.device) -> tuple[int, int]:
    """This process's rank, and how many there are. Under torchrun they join, once."""
    if "WORLD_SIZE" not in os.environ:
        return 0, 1
    if not distributed.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        # The others wait while the first labels, validates or evaluates.
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=24))
        atexit.register(distributed.destroy_process_group)
    return distributed.get_rank(), distributed.get_world_size()


@contextmanager
def first_process_first() -> Iterator[None]:
    """The first process fills a cache, and the others then find it full."""
    rank, processes = join_processes(best_device())
    if rank > 0:
        distributed.barrier()
    yield
    if rank == 0 and processes > 1:
        distributed.barrier()
