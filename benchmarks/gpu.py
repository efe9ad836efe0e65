"""Every check that needs a GPU: `python benchmarks/gpu.py`. It skips what this machine lacks, and says so.

The plugin's PTX is launched as TensorRT launches it: the same text, grid, block, shared memory and three pointers.
"""

import ctypes
import sys
from collections.abc import Callable
from itertools import product

import numpy as np
import torch

from qareid.export.gpu.ptx import compile_ptx
from qareid.export.verify import verify
from qareid.runtime import Engine, QaReidError
from qareid.runtime.bench import engine_figures
from qareid.runtime.inference.backends.cuda import Gpu, NoGpuError
from qareid.runtime.inference.backends.requirements import LIBRARIES
from qareid.runtime.inference.bundle import Bundle
from qareid.train.config import PRESETS
from qareid.train.model.matcher import bidirectional_maxima

from timing import bundle_of, print_table, side_by_side

QUERIES, GALLERY = 32, 1024
TORCH_GALLERY = 128  # PyTorch stores the products, so it takes the gallery in parts


def launcher(ptx: str, launch: dict, tensors: list[torch.Tensor]) -> Callable[[], None]:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
    call("cuModuleGetFunction", ctypes.byref(function), module, launch["name"].encode())
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]

    def run() -> None:
        arguments = (ctypes.c_void_p * len(pointers))(*map(ctypes.addressof, pointers))
        grid, block = (len(tensors[1]), len(tensors[0]), 1), (launch["threads"], 1, 1)
        call("cuLaunchKernel", function, *grid, *block, launch["shared"], None, arguments, None)

    return run


def check_kernel(preset: str, precision: str) -> list[object]:
    config = PRESETS[preset]
    cells = torch.nn.functional.normalize(
        torch.randn(QUERIES + GALLERY, config.cells, config.channels, device="cuda"), dim=2
    )
    cells[0], cells[QUERIES] = cells[0].abs(), -cells[QUERIES].abs()  # a pair whose products are all negative
    cells = (170 * cells).round().clamp(-63, 63).to(torch.int8) if precision == "int8" else cells.half()
    queries, gallery = cells[:QUERIES].clone(), cells[QUERIES:].clone()
    maxima = torch.full((QUERIES, GALLERY, 2, config.cells), torch.nan, device="cuda")
    kernel = launcher(*compile_ptx(config.cells, config.channels, precision), [queries, gallery, maxima])

    def in_pytorch(function: Callable, kind: torch.dtype) -> Callable[[], torch.Tensor]:
        ours, parts = queries.to(kind), gallery.to(kind).split(TORCH_GALLERY)
        return lambda: torch.cat([function(ours, part) for part in parts], 1)

    kernel()
    torch.testing.assert_close(
        maxima, in_pytorch(bidirectional_maxima, torch.float32)(), rtol=0, atol=0 if precision == "int8" else 1e-3
    )
    works = [
        kernel,
        in_pytorch(bidirectional_maxima, torch.half),
        in_pytorch(torch.compile(bidirectional_maxima, dynamic=False), torch.half),
    ]
    times = side_by_side(
        {str(index): lambda work=work: (work(), torch.cuda.synchronize()) for index, work in enumerate(works)}, 1.0
    )
    ours, *others = times.values()
    return [
        preset,
        precision,
        f"{QUERIES * GALLERY / ours / 1000:.1f}",
        *(f"{ms / ours:.1f}x" for ms in others),
    ]


def check_kernels() -> None:
    if not torch.cuda.is_available():
        return print("Skipped the plugin's kernel: PyTorch sees no GPU")
    if torch.cuda.get_device_capability() < (8, 0):
        return print("Skipped the plugin's kernel: it needs compute capability 8.0")
    cases = product(PRESETS, ("int8", "fp16"))
    heads = ["preset", "cells", "million pairs/s", "lead over PyTorch eager FP16", "over torch.compile"]
    print_table(
        f"The plugin's kernel on {torch.cuda.get_device_name()}, equal to PyTorch",
        heads,
        [check_kernel(*case) for case in cases],
    )


def check_engines(target: str) -> int:
    """Returns how many engines failed."""
    try:
        card = Gpu(target).identity
    except NoGpuError as error:
        print(f"Skipped {target} engines: {error}")
        return 0
    rows, failures = [], 0
    for preset, precision in product(PRESETS, ("fp16", "int8")):
        try:
            bundle = bundle_of(preset, precision, target)
            parity, speed = verify(bundle)["parity"], engine_figures(Engine.load(bundle))
        except QaReidError as error:
            print(f"FAILED {preset} {precision} on {target}: {error}")
            failures += 1
            continue
        matcher = Bundle.open(bundle).manifest.engines["matcher"]
        speeds = [
            speed["latency_ms"]["encode"]["p50"],
            np.max(list(speed["crops_per_second"].values())),
            speed["pairs_per_second"],
        ]
        rows.append([preset, precision, matcher, parity["score_p95"], *speeds])
    heads = ["preset", "precision", "matcher", "score error, p95", "one crop, ms", "crops/s", "pairs/s"]
    print_table(f"{target} {card['version']} on {card['gpu']}", heads, rows)
    return failures


if __name__ == "__main__":
    check_kernels()
    sys.exit(min(1, sum(map(check_engines, LIBRARIES))))
