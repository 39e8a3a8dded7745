"""Random draws that one strength scales, down to no change at zero."""

from dataclasses import dataclass

import cv2
import numpy as np

from vsr_runtime.arrays import Floats


@dataclass(frozen=True)
class RandomSource:
    rng: np.random.Generator
    strength: float = 1.0

    def offset(self, limit: float) -> float:
        return self.strength * self.rng.uniform(-limit, limit)

    def factor(self, low: float, high: float) -> float:
        return float(np.exp(self.strength * self.rng.uniform(np.log(low), np.log(high))))

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability * min(self.strength, 1))

    def noise(self, *shape: int) -> Floats:
        return self.rng.standard_normal(shape, np.float32)

    def field(self, cells: int, shape: tuple[int, ...]) -> Floats:
        """Smooth noise with about `cells` bumps across."""
        coarse = self.noise(cells, cells) * np.float32(self.strength)
        return np.asarray(cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC), np.float32)
