"""A checkpoint as the start of a run, perhaps with other heads or another input size."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from qareid.train.checkpoint import Checkpoint, load_strictly
from qareid.train.config import CELL_SIZE, Config
from qareid.train.model.network import QaReid
from qareid.train.reid_task import new_model

HEADS = ("encoder.compress.", "encoder.to_vector.", "encoder.appearance.", "matcher.", "appearance_matcher.")


def model_to_fine_tune(path: Path, recipe: Config, settings: list[str], parser: Path | None = None) -> QaReid:
    """A checkpoint's architecture and weights, with a preset's way of training.

    `settings` may add a second score, or resize the heads, which keep what overlaps. Everything else must fit.
    """
    start = Checkpoint.read(path, "model")
    config = replace(recipe.with_architecture_of(start.config), pretrained=False).override(settings)
    model = new_model(config, parser or path)
    weights = {name: tensor for name, tensor in start.tensors.items() if not name.startswith("encoder.parser.")}
    weights |= heads_on_new_cells(weights, start.config, config)
    for name, own in model.state_dict().items():
        if name.startswith("encoder.parser."):
            weights[name] = own
        elif name.startswith(HEADS):
            weights[name] = overlay(own, weights.get(name, own))
    load_strictly(model, weights, path)
    if model.encoder.appearance and not start.config.changed_dims:
        model.encoder.appearance.branch.trunk.load_state_dict(start.section("encoder.branches.rgb.trunk."))
    return model


def heads_on_new_cells(weights: dict[str, Tensor], old: Config, new: Config) -> dict[str, Tensor]:
    """A matcher's head knows cells by their places. At another input size, each takes after the nearest old one."""
    places = torch.arange(float(old.cells)).view(1, 1, old.height // CELL_SIZE, -1)
    grid = (new.height // CELL_SIZE, new.width // CELL_SIZE)
    nearest = nn.functional.interpolate(places, grid, mode="nearest-exact").flatten().long()
    norms = {name: each[nearest] for name, each in weights.items() if "matcher.norm." in name and each.ndim}
    sums = {name: each[:, nearest] for name, each in weights.items() if name.endswith("matcher.mlp.0.weight")}
    return norms | {name: each * (old.cells / new.cells) for name, each in sums.items()}


def overlay(fresh: Tensor, trained: Tensor) -> Tensor:
    shared = tuple(slice(min(sizes)) for sizes in zip(fresh.shape, trained.shape, strict=True))
    result = fresh.clone()
    result[shared] = trained[shared]
    return result
