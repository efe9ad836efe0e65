"""The commands that build and measure a model."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from qareid import runtime
from qareid.cli.options import add_bundle, add_command
from qareid.cli.tables import show_accuracy
from qareid.export import arguments as build
from qareid.runtime.errors import QaReidError, printable
from qareid.runtime.support.command import Result


def evaluate(arguments: Namespace) -> Result:
    from qareid.runtime.evaluation.datasets import load_dataset
    from qareid.runtime.evaluation.metrics import check_measurable
    from qareid.runtime.evaluation.paper import PAPER_FIGURES
    from qareid.runtime.evaluation.scoring import evaluate, with_swapped

    dataset, shortlist = load_dataset(arguments.dataset), arguments.shortlist
    offered = with_swapped(dataset.protocols, dataset.training)
    if missing := [name for name in arguments.protocol if name not in offered]:
        raise QaReidError(f"{dataset.name} has no protocol '{missing[0]}'; it has {', '.join(offered)}")
    if shortlist is not None and shortlist < 0:
        raise QaReidError("a shortlist holds 0 sightings or more")
    protocols = {name: offered[name] for name in arguments.protocol or dataset.protocols}
    if arguments.clothes:
        protocols = {name: replace(protocol, clothes=arguments.clothes) for name, protocol in protocols.items()}
    check_measurable(protocols.values())
    if arguments.checkpoint:
        from qareid.train.devices import best_device
        from qareid.train.model.network import QaReid

        engine = QaReid.load(arguments.checkpoint).to(best_device()).engine()
    else:
        engine = runtime.Engine.load(arguments.bundle)
    ranking = {None: "every pair scored", 0: "embeddings alone"}.get(shortlist, f"a shortlist of {shortlist}")
    return {
        "dataset": dataset.name,
        "engine": engine.describe(),
        "ranking": "re-ranked, as by search" if arguments.rerank else ranking,
        "protocols": evaluate(engine, protocols, shortlist, arguments.rerank),
        "paper": {
            name: {"top1": top1, "mAP": mean} for name, (top1, mean) in PAPER_FIGURES.get(dataset.name, {}).items()
        },
    }


def verify(arguments: Namespace) -> Result:
    from qareid.export.verify import verify

    return verify(arguments.bundle, arguments.checkpoint, arguments.images)


def calibrate(arguments: Namespace) -> Result:
    from qareid.export.recalibrate import recalibrate

    return recalibrate(arguments.folder, arguments.bundle, arguments.out, arguments.false_match_rate)


def bench(arguments: Namespace) -> Result:
    from qareid.runtime.bench import bench

    return bench(runtime.Engine.load(arguments.bundle), arguments.seconds, arguments.detector)


def doctor(arguments: Namespace) -> Result:
    from qareid.runtime.doctor.checks import diagnose

    return dict(diagnose())


def show_diagnosis(result: Result) -> None:
    print(result["machine"])
    for check in result["checks"]:
        print(f"{'yes' if check['ok'] else 'no':<4}{check['name']:<20}{printable(check['found'])}")
        if check["remedy"]:
            print(f"{'':<24}to mend: {check['remedy']}")
    print("can run:", ", ".join(result["targets"]) or "nothing")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "evaluate", "Measure Rank-1 and mAP on a data set", evaluate, show_accuracy)
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    add_bundle(model := parser.add_mutually_exclusive_group())
    model.add_argument("--checkpoint", type=Path, metavar="FILE", help="run this in PyTorch")
    parser.add_argument("--shortlist", type=int, metavar="K", help="match only the K nearest by embedding")
    parser.add_argument("--rerank", action="store_true", help="rank as search does: camera biases off, and re-ranked")
    about = "general, cc, sc, or swapped: a simulated change of clothes; may be repeated (default: the data set's own)"
    parser.add_argument("--protocol", action="append", default=[], metavar="NAME", help=about)
    about = "the score to rank by (default: changed for cc and swapped, and any for the others)"
    parser.add_argument("--clothes", choices=["any", "changed"], help=about)

    build.add_arguments(add_command(commands, "build", build.DESCRIPTION, build.run))

    add_command(commands, "doctor", "Say what this machine can run, and why not more", doctor, show_diagnosis)

    parser = add_command(commands, "verify", "Compare a bundle with PyTorch", verify)
    add_bundle(parser)
    parser.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="run PyTorch now, in place of its stored outputs"
    )
    parser.add_argument("--images", type=Path, metavar="FOLDER", help="compare on these crops")

    parser = add_command(commands, "calibrate", "Fit the thresholds for 'same person' to your site", calibrate)
    parser.add_argument(
        "folder", type=Path, metavar="FOLDER", help="crops in a folder per person, or in CAMERA/PERSON/"
    )
    add_bundle(parser)
    parser.add_argument(
        "--false-match-rate", type=float, metavar="RATE", help="share of strangers named (default: 0.03)"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: the --bundle folder, or ./bundle")

    parser = add_command(commands, "bench", "Measure this machine's speed, and how many cameras it carries", bench)
    add_bundle(parser)
    parser.add_argument("--detector", type=Path, metavar="FILE", help="as for run")
    parser.add_argument("--seconds", type=float, default=1.0, help="per measurement (default: %(default)s)")
