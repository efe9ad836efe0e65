"""A Kalman filter for a person's box. Noise is in body heights and seconds, so it suits any distance and rate."""

import numpy as np

from qareid.runtime.tracking.boxes import centres, corners, sizes

BOX_NOISE = np.array([0.04, 0.05])  # of a detected centre, across and down
FIRST_SPEED = np.array([0.8, 0.4])  # a walker covers 0.8 of their height in a second
SPEED_DRIFT = np.array([0.35, 0.2])  # in a second. More follows sharp turns, and trusts a course less.
SIZE_NOISE = np.array([0.25, 0.1])  # of the logarithms of the width, which swings with the stride, and the height
SIZE_DRIFT = 0.12
LONGEST_COURSE = 2.0  # seconds for which someone unseen is expected to keep going
TAILS = 4  # Student's degrees of freedom: boxes jump far more often than a Gaussian allows


class Kalman:
    """Constant velocity for the centre, with x and y filtered apart, and a random walk for the size."""

    def __init__(self, box: np.ndarray) -> None:
        self.centre, self.velocity, self.log_size = centres(box), np.zeros(2), np.log(sizes(box))
        self.centre_variance, self.speed_variance = (BOX_NOISE * self.height) ** 2, (FIRST_SPEED * self.height) ** 2
        self.covariance, self.size_variance, self.unseen = np.zeros(2), SIZE_NOISE**2, 0.0

    @property
    def height(self) -> float:
        return float(np.exp(self.log_size[1]))

    @property
    def box(self) -> np.ndarray:
        return corners(self.centre, np.exp(self.log_size))

    def predict(self, seconds: float) -> None:
        step = min(seconds, max(0.0, LONGEST_COURSE - self.unseen))
        drift = (SPEED_DRIFT * self.height) ** 2 * step
        self.centre = self.centre + step * self.velocity
        self.centre_variance += step * (2 * self.covariance + step * (self.speed_variance + drift / 3))
        self.covariance += step * (self.speed_variance + drift / 2)
        self.speed_variance += drift
        self.size_variance += SIZE_DRIFT**2 * seconds
        self.unseen += seconds

    def spreads(self, noise: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """The variances of the next box's centre and size."""
        return self.centre_variance + (noise * BOX_NOISE * self.height) ** 2, self.size_variance + (
            noise * SIZE_NOISE
        ) ** 2

    def update(self, box: np.ndarray, noise: float = 1.0) -> None:
        """`noise` is how many times rougher than usual the box is."""
        centre_spread, size_spread = self.spreads(noise)
        error = centres(box) - self.centre
        centre_gain, speed_gain = self.centre_variance / centre_spread, self.covariance / centre_spread
        self.centre = self.centre + centre_gain * error
        self.velocity += speed_gain * error
        self.speed_variance -= speed_gain * self.covariance
        self.covariance *= 1 - centre_gain
        self.centre_variance *= 1 - centre_gain
        size_gain = self.size_variance / size_spread
        self.log_size += size_gain * (np.log(sizes(box)) - self.log_size)
        self.size_variance *= 1 - size_gain
        self.unseen = 0.0

    def log_odds(self, boxes: np.ndarray) -> np.ndarray:
        """For each box, of being this person rather than a newcomer, up to a constant."""
        centre_spread, size_spread = self.spreads()
        off_course = (np.square(centres(boxes) - self.centre) / centre_spread).sum(1)
        off_size = (np.square(np.log(sizes(boxes)) - self.log_size) / size_spread).sum(1)
        vagueness = np.log(centre_spread / self.height**2).sum() / 2
        return -vagueness - (TAILS + 2) / 2 * (np.log1p(off_course / TAILS) + np.log1p(off_size / TAILS))
