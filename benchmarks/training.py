"""A training step beside the two trunks' own forward and backward pass: `python benchmarks/training.py DATASET`."""

from argparse import ArgumentParser
from copy import deepcopy
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch.utils.data import default_convert

from qareid.runtime.evaluation.datasets import load_dataset
from qareid.runtime.inference.bundle import DEFAULT_CHECKPOINT
from qareid.train.config import PRESETS
from qareid.train.devices import best_device, mixed_precision
from qareid.train.loop import Run
from qareid.train.model.encoder import Encoder
from qareid.train.reid_task import Extras, ReidTask, new_model

from timing import print_machine, print_table, side_by_side


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="edge")
    arguments = parser.parse_args()
    config = PRESETS[arguments.preset].override(["pretrained=false", "reclothe_ramp=0", "learns=body"])
    model, samples = new_model(config, DEFAULT_CHECKPOINT), load_dataset(arguments.dataset).training[:1000]
    with TemporaryDirectory() as folder:
        task = ReidTask(model, samples, None, Path(folder), Extras())
    plain = deepcopy(task.model.encoder).to(best_device(), memory_format=torch.channels_last)
    run, [batches], steps = Run(task, config, Path(), None), task.batches(0, new_epoch=True), count()
    pixels = task.model.encoder.normalise(torch.from_numpy(batches[0]["images"]).to(run.device))

    def trunks(encoder: Encoder) -> float:
        with mixed_precision(run.device):
            total = sum(branch(pixels).mean() for branch in encoder.branches.values())
        total.backward()
        return total.item()

    def step() -> None:
        run.take_step(task, [default_convert(batches[next(steps)])], config.learning_rate)

    contenders = {
        "the two trunks, in plain PyTorch": lambda: trunks(plain),
        "the two trunks, as qareid trains them": lambda: trunks(task.model.encoder),
        "a whole step, with reading and augmenting": step,
    }
    times = side_by_side(contenders, 3)
    print_machine("torch")
    rows = [[name, round(ms), f"{ms / next(iter(times.values())):.2f}x"] for name, ms in times.items()]
    print_table(f"Training, `{arguments.preset}`, a batch of {config.batch_size}", ["work", "ms", "ratio"], rows)


if __name__ == "__main__":
    main()
