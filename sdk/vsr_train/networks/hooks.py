"""The places where an adaptation method may change what the network computes."""

from typing import Protocol

from torch import Tensor


class Site(Protocol):
    """A layer that a method can adapt."""

    name: str


class ConvSite(Site, Protocol):
    input_shape: tuple[int, int, int]
    border: int


class Hooks:
    """Changes nothing, so it gives the base model. Each hook returns its first argument, changed or not."""

    def frames(self, frames: Tensor) -> Tensor:
        """The normalised frames, (B, T, C, H, W)."""
        return frames

    def kernel(self, kernel: Tensor, site: ConvSite) -> Tensor:
        """A front-end convolution's weight."""
        return kernel

    def ring(self, ring: Tensor | None, site: ConvSite) -> Tensor | None:
        """What a front-end convolution is padded with: a padded (C, H, W) frame, or None for zeros."""
        return ring

    def features(self, features: Tensor) -> Tensor:
        """The front end's result, (B, T, D)."""
        return features

    def sequence(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The back end's input, (B, T, D). Steps that are put in front are dropped again before the head."""
        return steps, mask

    def projection(self, result: Tensor, site: Site, steps: Tensor) -> Tensor:
        """An attention layer's queries, keys or values, and the steps that they came from."""
        return result

    def sublayer(self, result: Tensor, site: Site, steps: Tensor) -> Tensor:
        """What an attention or feed-forward layer adds, and its normalised input."""
        return result

    def language_input(self, rows: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The projected frames that a language model reads, (B, N, D)."""
        return rows, mask

    def language_projection(self, result: Tensor, site: Site, steps: Tensor) -> Tensor:
        """A language model's queries, keys or values, and the steps that they came from."""
        return result


NO_HOOKS = Hooks()
