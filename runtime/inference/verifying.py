"""Checks a GPU bundle's engines: in its build, or on their first load if the build could not run them."""

from collections.abc import Callable
from typing import Protocol

from qareid.runtime.errors import QaReidError
from qareid.runtime.inference.backends.choice import PLUGIN_MATCHER, STANDARD_MATCHER, give_up_plugin
from qareid.runtime.inference.backends.trial import plugin_parity
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.detector_parity import Run, check_detector
from qareid.runtime.inference.parity import Matching, check_parity, reference_outputs, worst


class Loaded(Matching, Protocol):
    @property
    def detector(self) -> Run | None: ...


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
