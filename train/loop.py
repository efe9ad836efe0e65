"""The training loop: mixed precision, many processes, and a state on disk from which it resumes."""

import os
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.support.progress import log
from qareid.train.checkpoint import Checkpoint, load_strictly
from qareid.train.config import Config
from qareid.train.devices import best_device, has_native_bfloat16, join_processes, mixed_precision
from qareid.train.optimizers import learning_rate, make_optimizers
from qareid.train.winograd import train_with_winograd

STATE_FILE = "state.safetensors"
MOST_WORKERS = 12
REPORT_SECONDS = 30  # how often progress is logged and the state saved

type Batch = dict[str, Tensor]
type Forward = Callable[..., dict[str, Tensor]]


def moved_to(device: torch.device, batch: Batch) -> Batch:
    return {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}


class Task(nn.Module):
    """What the loop trains. `forward` takes a batch of each kind, and returns named losses."""

    images: int  # per epoch

    def train(self, mode: bool = True) -> Self:
        """Frozen layers keep their statistics too."""
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d) and not layer.weight.requires_grad:
                layer.eval()
        return self

    def begin(self) -> None:
        """With the weights that the run starts or resumes from."""

    def batches(self, rank: int, new_epoch: bool) -> list[Dataset]:
        """Batches of each kind by step number: the same step always gives the same ones."""
        raise NotImplementedError

    def validate(self) -> dict[str, float]:
        """Figures on held-out data. The loop keeps the weights with the highest "score"."""
        raise NotImplementedError

    def save(self, figures: dict[str, Any]) -> None:
        raise NotImplementedError


class Run:
    """One training run in the folder `out`, resumed if the folder holds its state."""

    def __init__(self, task: Task, config: Config, out: Path, max_steps: int | None) -> None:
        self.device = best_device()
        self.task = task.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.device.type == "cpu" and not has_native_bfloat16(self.device):
            train_with_winograd(task)
        self.config, self.state_path, self.max_steps = config, out / STATE_FILE, max_steps
        self.optimizers = make_optimizers(task, config)
        self.rank, self.processes = join_processes(self.device)
        self.step = 0
        self.best: dict[str, Any] = {}

    def fit(self) -> dict[str, Any]:
        """Trains to the end, and returns the validation figures of the weights that were kept."""
        epoch_steps = max(1, self.task.images // (self.config.batch_size * self.processes))
        self.steps = min(self.config.epochs * epoch_steps, self.max_steps or self.config.epochs * epoch_steps)
        self.state_path.parent.mkdir(parents=True, exist_ok=True)
        if self.state_path.exists():
            self.resume()
        self.task.eval().begin()
        forward = (
            nn.parallel.DistributedDataParallel(self.task, forward_sync_buffers=False)
            if self.processes > 1
            else self.task
        )
        while self.step < self.steps:
            epoch = self.step // epoch_steps
            batches = self.task.batches(self.rank, new_epoch=self.step % epoch_steps == 0)
            self.train_steps(forward, batches, epoch, min((epoch + 1) * epoch_steps, self.steps))
            if self.rank == 0:
                if (epoch + 1) % self.config.validate_every == 0 or self.step == self.steps:
                    self.keep_if_best()
                self.save_state()
        return {"steps": self.step, "validation": self.best}

    def train_steps(self, forward: Forward, kinds: list[Dataset], epoch: int, end: int) -> None:
        self.task.train()
        self.reported = (time.monotonic(), self.step)
        # On a CPU, workers would only take cores from the model.
        on_gpu = self.device.type == "cuda"
        workers = min(MOST_WORKERS, (os.cpu_count() or 1) // torch.cuda.device_count()) if on_gpu else 0
        steps = range(self.step, end)
        loaders = [DataLoader(kind, None, sampler=steps, num_workers=workers, pin_memory=on_gpu) for kind in kinds]
        for batches in zip(*loaders, strict=True):
            losses = self.take_step(forward, batches, learning_rate(self.config, self.step, self.steps, epoch))
            self.step += 1
            if self.rank == 0 and self.step < end and time.monotonic() - self.reported[0] > REPORT_SECONDS:
                self.report(epoch, losses)
                self.save_state()

    def take_step(self, forward: Forward, batches: Sequence[Batch], rate: float) -> dict[str, Tensor]:
        moved = [moved_to(self.device, batch) for batch in batches]
        with mixed_precision(self.device):
            losses = forward(*moved)
        total = torch.stack(list(losses.values())).sum()
        total.backward()
        if not total.isfinite():
            raise QaReidError(f"the loss is not finite at step {self.step}; lower learning_rate")
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()
        return losses

    def report(self, epoch: int, losses: dict[str, Tensor]) -> None:
        pace = (time.monotonic() - self.reported[0]) / (self.step - self.reported[1])
        self.reported = (time.monotonic(), self.step)
        speed = self.config.batch_size * self.processes / pace
        left = timedelta(seconds=round(pace * (self.steps - self.step)))
        values = "  ".join(f"{name} {loss.item():.3f}" for name, loss in losses.items())
        log(f"epoch {epoch + 1}  step {self.step}/{self.steps}  {values}  {speed:.0f} images/s  {left} left")

    def keep_if_best(self) -> None:
        figures = self.task.eval().validate()
        log(f"step {self.step}  validation: " + "  ".join(f"{name} {value:.2f}" for name, value in figures.items()))
        if not self.best or figures["score"] >= self.best["score"]:
            self.best = {**figures, "step": self.step}
            self.task.save(self.best)

    def save_state(self) -> None:
        tensors = {f"task.{name}": tensor for name, tensor in self.task.state_dict().items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}.{index}.{name}": tensor for name, tensor in state.items()}
        notes = {"step": self.step, "best": self.best, "images": self.task.images, "processes": self.processes}
        Checkpoint("training state", self.config, tensors, notes).write(self.state_path)

    def resume(self) -> None:
        saved = Checkpoint.read(self.state_path, "training state")
        before = vars(saved.config) | saved.notes
        now = vars(self.config) | {"images": self.task.images, "processes": self.processes}
        if changed := [f"{name} was {before[name]}" for name in now if now[name] != before[name]]:
            raise FileError(self.state_path, f"belongs to another run ({', '.join(changed)}); choose another --out")
        load_strictly(self.task, saved.section("task."), self.state_path)
        for number, optimizer in enumerate(self.optimizers):
            weights = optimizer.param_groups[0]["params"]
            state: dict[int, dict[str, Tensor]] = {}
            for key, tensor in saved.section(f"optimizer{number}.").items():
                index, name = key.split(".")
                # Fused optimisers walk memory in order, so each moment needs its weight's layout back.
                moment = torch.empty_like(weights[int(index)]).copy_(tensor) if tensor.ndim else tensor
                state.setdefault(int(index), {})[name] = moment
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        self.step, self.best = saved.notes["step"], saved.notes["best"]
        log(f"resuming at step {self.step} of {self.steps}")
