"""Each row of the paper's Tables 2 and 3, as a change to a configuration."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from qareid.runtime.evaluation.datasets import Dataset
from qareid.runtime.evaluation.scoring import evaluate
from qareid.runtime.support.command import is_first_process
from qareid.runtime.support.progress import log
from qareid.train.config import Config
from qareid.train.data.masks import MaskFolder
from qareid.train.devices import best_device
from qareid.train.model.network import QaReid
from qareid.train.reid_task import new_model, train

# Row 5 is the whole model. Quality weights have the paper's strength wherever a row has them.
ROWS: dict[int, tuple[str, dict[str, Any]]] = {
    1: ("RGB", {"parsing_trunk": "", "matching": "vector"}),
    2: ("RGB + parsing", {"attention": False, "matching": "vector"}),
    3: ("RGB + parsing + QAConv-QA", {"attention": False, "quality_strength": 1.0}),
    4: ("RGB + parsing + fusion", {"matching": "vector"}),
    5: ("RGB + parsing + fusion + QAConv-QA", {"quality_strength": 1.0}),
    6: ("fusion + QAConv", {"matching": "qaconv", "quality_strength": 0.0}),
    7: ("fusion + QAConv + quality weights", {"matching": "qaconv", "quality_strength": 1.0}),
}
PAPERS_MODEL: dict[str, Any] = {"changed_dims": 0}  # with one score, whatever the preset


def ablate(
    config: Config,
    parser: Path,
    dataset: Dataset,
    out: Path,
    masks: MaskFolder | None,
    max_steps: int | None,
) -> Iterator[dict[str, Any]]:
    """Trains and evaluates each row in a folder of its own, so that the whole table resumes."""
    for row, (name, changes) in ROWS.items():
        log(f"Row {row}: {name}")
        trained = train(
            new_model(replace(config, **PAPERS_MODEL, **changes), parser),
            dataset.training,
            out / f"row{row}",
            masks,
            max_steps,
        )
        if is_first_process():
            engine = QaReid.load(Path(trained["checkpoint"])).to(best_device()).engine()
            yield {"row": row, "model": name, "protocols": evaluate(engine, dataset.protocols)}
