"""Parallel adapters (He et al.): two linear layers through a bottleneck, beside a frozen layer."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from vsr_runtime.formats.manifest import Slot
from vsr_train.methods.base import Method, fan_in_noise
from vsr_train.networks.hooks import Site
from vsr_train.networks.lip_reader import LipReader
from vsr_train.networks.sublayers import Attention, FeedForward, Sublayer

# Kim et al.'s reduction factor of 64, at their width of 512.
_BOTTLENECK = 8


class _Adapter(Method):
    setting = "bottleneck"
    learning_rate = 0.01
    steps = 160
    beside: ClassVar[type[Sublayer]]

    @classmethod
    def slots(cls, network: LipReader, size: int | None) -> list[Slot]:
        inner = size or _BOTTLENECK
        return [
            slot
            for site in network.sites(cls.beside)
            for slot in (
                Slot(f"{cls.name}.{site.name}.down", (inner, site.width), padded_axis=0),
                Slot(f"{cls.name}.{site.name}.down_bias", (inner,), padded_axis=0),
                Slot(f"{cls.name}.{site.name}.up", (site.width, inner), padded_axis=1),
                Slot(f"{cls.name}.{site.name}.up_bias", (site.width,)),
            )
        ]

    @classmethod
    def initial(cls, slot: Slot, network: LipReader, generator: torch.Generator) -> Tensor:
        return fan_in_noise(slot, generator) if slot.name.endswith(".down") else torch.zeros(slot.shape)

    def sublayer(self, result: Tensor, site: Site, steps: Tensor) -> Tensor:
        if not isinstance(site, self.beside):
            return result
        down, down_bias, up, up_bias = (
            self.values[f"{self.name}.{site.name}.{part}"] for part in ("down", "down_bias", "up", "up_bias")
        )
        return result + F.linear(F.relu(F.linear(steps, down, down_bias)), up, up_bias)


class AttentionAdapter(_Adapter):
    name = "adapter-att"
    beside = Attention


class FeedForwardAdapter(_Adapter):
    name = "adapter-ffn"
    beside = FeedForward
