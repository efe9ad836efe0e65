"""Only so that the old intake still imports. It goes with that."""

from typing import Any

Stamps = dict[str, tuple[int, int]]
gather_scenes: Any = None
list_folder: Any = None
