"""The commands that train."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qareid.cli.options import add_command, positive
from qareid.cli.tables import show_ablation
from qareid.runtime.errors import QaReidError
from qareid.runtime.support.command import Result, is_first_process

if TYPE_CHECKING:
    from qareid.train.data.masks import MaskFolder


def masks_of(arguments: Namespace) -> MaskFolder | None:
    from qareid.train.data.masks import MaskFolder

    if bool(arguments.masks) != bool(arguments.labels):
        raise QaReidError("--masks and --labels go together: LIP and ATR give the same numbers other meanings")
    return MaskFolder(arguments.dataset, arguments.masks, arguments.labels) if arguments.masks else None


def parser_of(arguments: Namespace) -> Path:
    from qareid.runtime.inference.bundle import DEFAULT_CHECKPOINT

    return arguments.parser or DEFAULT_CHECKPOINT


def train(arguments: Namespace) -> Result:
    from qareid.calibration.thresholds import add_thresholds
    from qareid.runtime.evaluation.datasets import load_dataset
    from qareid.train import reid_task
    from qareid.train.config import PRESETS
    from qareid.train.loop import best_device
    from qareid.train.model.network import QaReid

    samples, config = load_dataset(arguments.dataset).training, PRESETS[arguments.preset]
    if arguments.start:
        model = reid_task.model_to_fine_tune(arguments.start, config, arguments.set, arguments.parser)
    else:
        model = reid_task.new_model(config.override(arguments.set), parser_of(arguments))
    result = reid_task.train(model, samples, arguments.out, masks_of(arguments), arguments.max_steps)
    if is_first_process():
        best = QaReid.load(path := Path(result["checkpoint"])).to(best_device())
        result |= add_thresholds(best.notes, best.engine(), reid_task.split_people(samples, best.config)[1])
        best.save(path)
    return result


def train_parser(arguments: Namespace) -> Result:
    from qareid.train.config import PARSER_RECIPE
    from qareid.train.data.masks import MaskFolder
    from qareid.train.parser_task import train_parser

    masks = masks_of(arguments) or MaskFolder.of_ccp(arguments.dataset)
    return train_parser(masks, PARSER_RECIPE.override(arguments.set), arguments.out, arguments.max_steps)


def ablate(arguments: Namespace) -> Result:
    from qareid.runtime.evaluation.datasets import load_dataset
    from qareid.train.ablation import ablate
    from qareid.train.config import PRESETS

    config, dataset = PRESETS[arguments.preset].override(arguments.set), load_dataset(arguments.dataset)
    rows = ablate(config, parser_of(arguments), dataset, arguments.out, masks_of(arguments), arguments.max_steps)
    return {"dataset": dataset.name, "rows": list(rows)}


def add_run_options(parser: ArgumentParser, dataset: str) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET", help=dataset)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a run that stopped here is resumed")
    parser.add_argument("--max-steps", type=positive, metavar="N")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="change a setting; may be repeated"
    )
    parser.add_argument("--masks", type=Path, metavar="DIR", help="your own label maps, in a tree like DATASET's")
    parser.add_argument("--labels", choices=["lip", "atr"], help="the labels that --masks uses")


def add_model_options(parser: ArgumentParser) -> None:
    add_run_options(parser, "PRCC, LTCC, VC-Clothes, Market-1501, or a folder per person")
    parser.add_argument("--preset", choices=["paper", "edge"], default="edge", help="default: %(default)s")
    parser.add_argument("--parser", type=Path, metavar="FILE", help="from train-parser (default: the embedded one)")


def add_commands(commands: Any) -> None:
    add_model_options(parser := add_command(commands, "train", "Train a model", train))
    parser.add_argument("--from", dest="start", type=Path, metavar="FILE", help="fine-tune this checkpoint")
    parser = add_command(commands, "train-parser", "Train the human parser", train_parser)
    add_run_options(parser, "Clothing Co-Parsing, or any images with --masks")
    add_model_options(
        add_command(
            commands, "ablate", "Train and measure each row of the paper's Tables 2 and 3", ablate, show_ablation
        )
    )
