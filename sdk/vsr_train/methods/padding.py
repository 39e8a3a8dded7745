"""The padding prompt (Kim et al., equation 6): a learned ring in place of each convolution's zero padding."""

import torch
from torch import Tensor

from vsr_runtime.errors import TrainingError
from vsr_runtime.formats.manifest import Slot
from vsr_train.methods.base import Method
from vsr_train.networks.conv import FrameConv
from vsr_train.networks.hooks import ConvSite
from vsr_train.networks.lip_reader import LipReader


class Padding(Method):
    name = "pad"
    learning_rate = 0.15
    steps = 1400
    is_prompt = True
    setting = "number of layers"

    @classmethod
    def slots(cls, network: LipReader, size: int | None) -> list[Slot]:
        """The first `size` convolutions, or all."""
        sites = network.sites(FrameConv)
        if size is not None and size > len(sites):
            raise TrainingError(f"pad:{size} is too deep: this backbone has {len(sites)} padded layers.")
        return [Slot(f"pad.{s.name}", (s.input_shape[0], sum(_side_sizes(s)))) for s in sites[:size]]

    def ring(self, ring: Tensor | None, site: ConvSite) -> Tensor | None:
        values = self.values.get(f"pad.{site.name}")
        if values is None:
            return ring
        picture = ring_picture(site, values)
        return picture if ring is None else ring + picture


def ring_picture(site: ConvSite, ring: Tensor) -> Tensor:
    """(C, ring values) to a padded frame that is zero inside."""
    channels, height, width = site.input_shape
    top, bottom, left, right = ring.split(_side_sizes(site), dim=1)
    left, right = (side.reshape(channels, height, site.border) for side in (left, right))
    top, bottom = (side.reshape(channels, site.border, -1) for side in (top, bottom))
    return torch.cat(
        [top, torch.cat([left, ring.new_zeros(channels, height, width), right], dim=2), bottom], dim=1
    )


def _side_sizes(site: ConvSite) -> list[int]:
    """Top and bottom, with the corners; then left and right."""
    _, height, width = site.input_shape
    return [site.border * (width + 2 * site.border)] * 2 + [site.border * height] * 2
