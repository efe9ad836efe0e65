"""A trail says where someone was in a recording: rows of a position in it, and left, top, right and bottom."""

import numpy as np

STEP = 0.35  # the fewest seconds between two stored rows


def pack(trail: np.ndarray) -> dict[str, float | bytes]:
    """The columns of a piece or an erasure."""
    first, last = float(trail[0, 0]), float(trail[-1, 0])
    if len(trail) > 2:
        steps = (trail[:, 0] - first) // STEP
        trail = trail[np.r_[True, steps[1:-1] != steps[:-2], True]]
    return {"first": first, "last": last, "trail": (trail - (first, 0, 0, 0, 0)).astype("<f4").tobytes()}


def unpack(first: float, data: bytes) -> np.ndarray:
    return np.frombuffer(data, "<f4").reshape(-1, 5) + np.array([first, 0, 0, 0, 0])


def resample(trail: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The trail at other positions. Past its ends, the person stands still."""
    return np.column_stack([positions, *(np.interp(positions, trail[:, 0], edge) for edge in trail.T[1:])])
