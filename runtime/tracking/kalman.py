"""A Kalman filter for a person's box. Noise is in body heights and seconds, so it suits any distance and rate."""

from dataclasses import dataclass
from math import exp, log

import numpy as np

BOX_NOISE = (0.04, 0.05)  # of a detected centre, across and down
FIRST_SPEED = (0.8, 0.4)  # a walker covers 0.8 of their height in a second
SPEED_DRIFT = (0.35, 0.2)  # in a second. More follows sharp turns, and trusts a course less.
SIZE_NOISE = (0.25, 0.1)  # of the logarithms of the width, which swings with the stride, and the height
SIZE_DRIFT = 0.12
LONGEST_COURSE = 2.0  # seconds for which someone unseen is expected to keep going
TAILS = 4  # Student's degrees of freedom: boxes jump far more often than a Gaussian allows


@dataclass(slots=True)
class Axis:
    """One of a box's four measures. Plain floats are ten times quicker than arrays so small."""

    value: float
    variance: float
    speed_variance: float = 0.0
    speed: float = 0.0
    covariance: float = 0.0

    def advance(self, seconds: float, drift: float) -> None:
        self.value += seconds * self.speed
        self.variance += seconds * (2 * self.covariance + seconds * (self.speed_variance + drift / 3))
        self.covariance += seconds * (self.speed_variance + drift / 2)
        self.speed_variance += drift

    def update(self, measured: float, spread: float) -> None:
        error, gain, speed_gain = measured - self.value, self.variance / spread, self.covariance / spread
        self.value += gain * error
        self.speed += speed_gain * error
        self.speed_variance -= speed_gain * self.covariance
        self.covariance *= 1 - gain
        self.variance *= 1 - gain


def measures(box: np.ndarray) -> tuple[float, float, float, float]:
    """Its centre, and the logarithms of its sides."""
    left, top, right, bottom = box[:4].tolist()
    return (left + right) / 2, (top + bottom) / 2, log(right - left), log(bottom - top)


class Kalman:
    """Constant velocity for the centre, with x and y filtered apart, and a random walk for the size."""

    def __init__(self, box: np.ndarray) -> None:
        values = measures(box)
        height = exp(values[3])
        starts = zip(values[:2], BOX_NOISE, FIRST_SPEED, strict=True)
        self.centre = [Axis(value, (noise * height) ** 2, (speed * height) ** 2) for value, noise, speed in starts]
        self.size = [Axis(value, noise**2) for value, noise in zip(values[2:], SIZE_NOISE, strict=True)]
        self.axes, self.unseen = self.centre + self.size, 0.0

    @property
    def height(self) -> float:
        return exp(self.size[1].value)

    @property
    def velocity(self) -> tuple[float, float]:
        """In heights a second."""
        return self.centre[0].speed / self.height, self.centre[1].speed / self.height

    @property
    def box(self) -> np.ndarray:
        x, y = (axis.value for axis in self.centre)
        across, down = (exp(axis.value) / 2 for axis in self.size)
        return np.array([x - across, y - down, x + across, y + down])

    def predict(self, seconds: float) -> None:
        step = min(seconds, max(0.0, LONGEST_COURSE - self.unseen))
        for axis, drift in zip(self.centre, SPEED_DRIFT, strict=True):
            axis.advance(step, (drift * self.height) ** 2 * step)
        for axis in self.size:
            axis.variance += SIZE_DRIFT**2 * seconds
        self.unseen += seconds

    def spreads(self, roughness: float = 1.0) -> list[float]:
        """The variances of the next box's measures."""
        noises = (BOX_NOISE[0] * self.height, BOX_NOISE[1] * self.height, *SIZE_NOISE)
        return [axis.variance + (roughness * noise) ** 2 for axis, noise in zip(self.axes, noises, strict=True)]

    def update(self, box: np.ndarray, roughness: float = 1.0) -> None:
        """`roughness` is how many times noisier than usual the box is."""
        for axis, measured, spread in zip(self.axes, measures(box), self.spreads(roughness), strict=True):
            axis.update(measured, spread)
        self.unseen = 0.0


def course_odds(filters: list[Kalman], boxes: list[np.ndarray]) -> np.ndarray:
    """Filters x boxes: the log odds of being that person rather than a newcomer, up to a constant."""
    expected = np.array([[axis.value for axis in each.axes] for each in filters])
    spreads = np.array([each.spreads() for each in filters])
    errors = np.square(np.array([measures(box) for box in boxes]) - expected[:, None]) / spreads[:, None]
    off_course_and_size = errors[..., ::2] + errors[..., 1::2]
    vagueness = np.log(spreads[:, 0] * spreads[:, 1]) / 2 - 2 * expected[:, 3]
    return -vagueness[:, None] - (TAILS + 2) / 2 * np.log1p(off_course_and_size / TAILS).sum(2)
