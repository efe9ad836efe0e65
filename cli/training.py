"""The commands that train."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qareid.cli.galleries import open_gallery
from qareid.cli.options import add_command, positive
from qareid.cli.tables import show_ablation
from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.support.command import Result, is_first_process

if TYPE_CHECKING:
    from qareid.train.data.masks import MaskFolder
    from qareid.train.reid_task import Extras

LAYOUTS = "PRCC, LTCC, VC-Clothes, Market-1501, CUHK01, CUHK03, or a folder per person"


def masks_of(arguments: Namespace, images: Path) -> MaskFolder | None:
    from qareid.train.data.masks import MaskFolder

    if bool(arguments.masks) != bool(arguments.labels):
        raise QaReidError("--masks and --labels go together: LIP and ATR give the same numbers other meanings")
    return MaskFolder(images, arguments.masks, arguments.labels) if arguments.masks else None


def parser_of(arguments: Namespace) -> Path:
    from qareid.runtime.inference.bundle import DEFAULT_CHECKPOINT

    return arguments.parser or DEFAULT_CHECKPOINT


def extras_of(arguments: Namespace) -> Extras:
    from qareid.runtime.evaluation.datasets import load_dataset
    from qareid.runtime.inference.images import find_images
    from qareid.train.reid_task import Extras

    unlabelled, sites = [], {}
    for folder in arguments.unlabelled:
        if not (pictures := find_images(folder)):
            raise FileError(folder, "no images")
        unlabelled += pictures
    for folder in arguments.validate:
        if folder.resolve() in [each.resolve() for each in arguments.datasets]:
            raise FileError(folder, "is trained on, so it cannot validate; a tenth of the first set is held out anyway")
        sites[folder.name] = load_dataset(folder).for_validation()
    return Extras(arguments.teacher, unlabelled, sites, arguments.cache)


def train(arguments: Namespace) -> Result:
    from qareid.calibration.thresholds import add_thresholds
    from qareid.calibration.trained import mark_files
    from qareid.runtime.evaluation.datasets import load_dataset
    from qareid.train import fine_tuning, reid_task
    from qareid.train.config import PRESETS
    from qareid.train.data.people import pooled_samples, split_people
    from qareid.train.devices import best_device
    from qareid.train.model.network import QaReid

    if arguments.masks and len(arguments.datasets) > 1:
        raise QaReidError("--masks mirrors one DATASET; train the parser on them, and pass it with --parser")
    samples, config = pooled_samples(list(map(load_dataset, arguments.datasets))), PRESETS[arguments.preset]
    if arguments.start:
        model = fine_tuning.model_to_fine_tune(arguments.start, config, arguments.set, arguments.parser)
    else:
        model = reid_task.new_model(config.override(arguments.set), parser_of(arguments))
    masks, extras = masks_of(arguments, arguments.datasets[0]), extras_of(arguments)
    result = reid_task.train(model, samples, arguments.out, masks, arguments.max_steps, extras)
    if is_first_process():
        best = QaReid.load(path := Path(result["checkpoint"])).to(best_device())
        training, held_out = split_people(samples, best.config)
        best.notes["trained_on"] = mark_files([sample.path for album in training for sample in album])
        sites = {name: protocol.people for name, protocol in extras.sites.items()}
        result |= add_thresholds(best.notes, best.engine(), {"the held-out people": held_out} | sites)
        best.save(path)
    return result


def train_parser(arguments: Namespace) -> Result:
    from qareid.train.config import PARSER_RECIPE
    from qareid.train.data.masks import MaskFolder
    from qareid.train.parser_task import train_parser

    masks = masks_of(arguments, arguments.dataset) or MaskFolder.of_ccp(arguments.dataset)
    return train_parser(masks, PARSER_RECIPE.override(arguments.set), arguments.out, arguments.max_steps)


def train_detector(arguments: Namespace) -> Result:
    from qareid.export.detector import calibrate_detector
    from qareid.train.detection import scenes, task
    from qareid.train.detection.teachers import model_labelled

    config, person = task.RECIPE.override(arguments.set), arguments.person_class
    if bool(arguments.unlabelled) != bool(arguments.teacher):
        raise QaReidError("--unlabelled and --teacher go together")
    sets = [scenes.labelled_scenes(folder, person) for folder in arguments.datasets]
    validation = [scene for folder in arguments.validate for scene in scenes.labelled_scenes(folder, person)]
    people = [path for folder in arguments.people for path in scenes.pictures_in(folder)]
    sets += map(scenes.empty_scenes, arguments.empty)
    sets += model_labelled(arguments.unlabelled, arguments.teacher, arguments.out / "labels")
    result = task.train_detector(sets, validation, people, config, arguments.out, arguments.start, arguments.max_steps)
    if is_first_process():
        result["graph"] = str(calibrate_detector(Path(result["checkpoint"]), [each for one in sets for each in one]))
    return result


def ablate(arguments: Namespace) -> Result:
    from qareid.runtime.evaluation.datasets import load_dataset
    from qareid.train.ablation import ablate
    from qareid.train.config import PRESETS

    config, dataset = PRESETS[arguments.preset].override(arguments.set), load_dataset(arguments.dataset)
    masks = masks_of(arguments, arguments.dataset)
    rows = ablate(config, parser_of(arguments), dataset, arguments.out, masks, arguments.max_steps)
    return {"dataset": dataset.name, "rows": list(rows)}


def adapt(arguments: Namespace) -> Result:
    from qareid.export.adapt import adapt

    with open_gallery(arguments) as gallery:
        return adapt(gallery, arguments.out, arguments.checkpoint, arguments.max_steps)


def add_run_options(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a run that stopped here is resumed")
    parser.add_argument("--max-steps", type=positive, metavar="N")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="change a setting; may be repeated"
    )


def add_mask_options(parser: ArgumentParser) -> None:
    add_run_options(parser)
    parser.add_argument("--masks", type=Path, metavar="DIR", help="your own label maps, in a tree like DATASET's")
    parser.add_argument("--labels", choices=["lip", "atr"], help="the labels that --masks uses")


def add_model_options(parser: ArgumentParser) -> None:
    add_mask_options(parser)
    parser.add_argument("--preset", choices=["paper", "edge"], default="edge", help="default: %(default)s")
    parser.add_argument("--parser", type=Path, metavar="FILE", help="from train-parser (default: the embedded one)")


def add_commands(commands: Any) -> None:
    add_model_options(parser := add_command(commands, "train", "Train a model", train))
    add = parser.add_argument
    many: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend", "default": []}
    add("datasets", type=Path, nargs="+", metavar="DATASET", help=LAYOUTS)
    add("--from", dest="start", type=Path, metavar="FILE", help="fine-tune this checkpoint")
    add("--teacher", type=Path, metavar="FILE", help="an ONNX or OpenVINO embedding model, or a qareid checkpoint")
    add("--unlabelled", metavar="FOLDER", help="more crops of people, for the teacher and as strangers", **many)
    add("--validate", metavar="SITE", help="data sets that are not trained on, to choose the weights by", **many)
    add("--cache", type=Path, metavar="DIR", help="for the teacher's and parser's outputs (default: cache/ in --out)")

    add = add_command(commands, "adapt", "Fine-tune a gallery's model on the gallery's own people", adapt).add_argument
    add("--gallery", type=Path, required=True, metavar="DIR")
    add("--out", type=Path, required=True, metavar="BUNDLE")
    add("--checkpoint", type=Path, metavar="FILE", help="of the gallery's model (default: the embedded one)")
    add("--max-steps", type=positive, metavar="N", help="default: 300")

    add_mask_options(parser := add_command(commands, "train-parser", "Train the human parser", train_parser))
    parser.add_argument("dataset", type=Path, metavar="DATASET", help="Clothing Co-Parsing, or any images with --masks")

    add_run_options(parser := add_command(commands, "train-detector", "Train the person detector", train_detector))
    add = parser.add_argument
    add("datasets", type=Path, nargs="*", metavar="DATASET", help="pictures with boxes, in YOLO's layout")
    add("--person-class", type=int, default=0, metavar="N", help="in those labels (default: %(default)s)")
    add("--from", dest="start", type=Path, metavar="FILE", help="fine-tune this checkpoint")
    add("--empty", metavar="FOLDER", help="pictures with nobody in them", **many)
    add("--people", metavar="FOLDER", help="people on transparent backgrounds, to paste in", **many)
    add("--unlabelled", metavar="FOLDER", help="pictures for the teachers to label", **many)
    add("--teacher", metavar="FILE", help="a graph that --detector takes, or Intel's .xml", **many)
    add("--validate", metavar="DATASET", help="to choose the weights by (default: each folder's last tenth)", **many)

    about = "Train and measure each row of the paper's Tables 2 and 3"
    add_model_options(parser := add_command(commands, "ablate", about, ablate, show_ablation))
    parser.add_argument("dataset", type=Path, metavar="DATASET", help=LAYOUTS)
