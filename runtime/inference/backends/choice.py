"""Which matcher a GPU bundle runs."""

from qareid.runtime.errors import QaReidError
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.support.progress import warn

PLUGIN_MATCHER, STANDARD_MATCHER = "matcher_plugin", "matcher"
UNVERIFIED = "unverified"


def give_up_plugin(bundle: Bundle, failure: QaReidError) -> None:
    """Notes in the manifest why the standard matcher runs, unless the plugin is required."""
    engines = bundle.manifest.engines
    if engines["require_plugin"]:
        raise failure
    engines["matcher"], engines["without_plugin"] = STANDARD_MATCHER, str(failure)
    warn(f"Using the standard-operator matcher, because the plugin failed: {failure}")
