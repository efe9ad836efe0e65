"""Which matcher a GPU bundle runs. Engines that their build could not run are checked on their first load."""

from collections.abc import Callable

from qareid.runtime.errors import QaReidError
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.parity import Matching, check_parity, reference_outputs
from qareid.runtime.support.progress import log

PLUGIN_MATCHER, STANDARD_MATCHER = "matcher_plugin", "matcher"
UNVERIFIED = "unverified"


def verify_engines[Loaded: Matching](bundle: Bundle, load: Callable[[str], Loaded]) -> Loaded:
    """Checks the engines against PyTorch's outputs, and notes in the manifest which matcher passed."""
    engines = bundle.manifest.engines

    def verified(matcher: str) -> Loaded:
        engine = load(matcher)
        bundle.manifest.parity["engines"] = check_parity(engine, reference_outputs(bundle))
        engines["matcher"] = matcher
        return engine

    if engines.get("matcher") != PLUGIN_MATCHER:
        return verified(STANDARD_MATCHER)
    try:
        return verified(PLUGIN_MATCHER)
    except QaReidError as failure:
        if engines["require_plugin"]:
            raise
        engine = verified(STANDARD_MATCHER)
        engines["without_plugin"] = str(failure)
        log(f"Using the standard-operator matcher, because the plugin's engine failed: {failure}")
        return engine
