"""Which matcher a GPU bundle runs. Engines that their build could not run are checked on their first load."""

from collections.abc import Callable
from typing import Protocol

from qareid.runtime.errors import QaReidError
from qareid.runtime.inference.backends.trial import plugin_parity
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.detector_parity import Run, check_detector
from qareid.runtime.inference.parity import Matching, check_parity, reference_outputs, worst
from qareid.runtime.support.progress import warn

PLUGIN_MATCHER, STANDARD_MATCHER = "matcher_plugin", "matcher"
UNVERIFIED = "unverified"


class Loaded(Matching, Protocol):
    @property
    def detector(self) -> Run | None: ...


def give_up_plugin(bundle: Bundle, failure: QaReidError) -> None:
    """Notes in the manifest why the standard matcher runs, unless the plugin is required."""
    engines = bundle.manifest.engines
    if engines["require_plugin"]:
        raise failure
    engines["matcher"], engines["without_plugin"] = STANDARD_MATCHER, str(failure)
    warn(f"Using the standard-operator matcher, because the plugin failed: {failure}")


def verify_engines(bundle: Bundle, load: Callable[[str], Loaded]) -> None:
    """Checks the engines against PyTorch's outputs. The standard matcher must pass too: the plugin falls back to it."""
    figures = []
    if bundle.manifest.engines.get("matcher") == PLUGIN_MATCHER:
        try:
            figures.append(plugin_parity(bundle))
        except QaReidError as failure:
            give_up_plugin(bundle, failure)
    engine = load(STANDARD_MATCHER)
    figures.append(check_parity(engine, reference_outputs(bundle)))
    if engine.detector:
        bundle.manifest.parity["detector_engine"] = check_detector(bundle, engine.detector)
    bundle.manifest.parity["engines"] = worst(figures)
