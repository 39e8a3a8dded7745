"""Several methods at once."""

from collections.abc import Sequence

from torch import Tensor

from vsr_train.networks.hooks import ConvSite, Hooks, Site


class Together(Hooks):
    def __init__(self, methods: Sequence[Hooks]) -> None:
        self._methods = methods

    def frames(self, frames: Tensor) -> Tensor:
        for method in self._methods:
            frames = method.frames(frames)
        return frames

    def kernel(self, kernel: Tensor, site: ConvSite) -> Tensor:
        for method in self._methods:
            kernel = method.kernel(kernel, site)
        return kernel

    def ring(self, ring: Tensor | None, site: ConvSite) -> Tensor | None:
        for method in self._methods:
            ring = method.ring(ring, site)
        return ring

    def features(self, features: Tensor) -> Tensor:
        for method in self._methods:
            features = method.features(features)
        return features

    def sequence(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        for method in self._methods:
            steps, mask = method.sequence(steps, mask)
        return steps, mask

    def projection(self, result: Tensor, site: Site, steps: Tensor) -> Tensor:
        for method in self._methods:
            result = method.projection(result, site, steps)
        return result

    def sublayer(self, result: Tensor, site: Site, steps: Tensor) -> Tensor:
        for method in self._methods:
            result = method.sublayer(result, site, steps)
        return result

    def language_input(self, rows: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        for method in self._methods:
            rows, mask = method.language_input(rows, mask)
        return rows, mask

    def language_projection(self, result: Tensor, site: Site, steps: Tensor) -> Tensor:
        for method in self._methods:
            result = method.language_projection(result, site, steps)
        return result
