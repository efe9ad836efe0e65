"""How much memory this process has taken."""

import sys


def peak_memory_mb() -> int | None:
    """None on Windows."""
    try:
        from resource import RUSAGE_SELF, getrusage
    except ModuleNotFoundError:
        return None
    return getrusage(RUSAGE_SELF).ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)
