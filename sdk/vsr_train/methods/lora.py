"""LoRA (Hu et al.): W + 2 B A, with A and B of low rank. That is alpha 16 at rank 8, as in Yeo et al."""

from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from vsr_runtime.formats.manifest import Slot
from vsr_train.methods.base import Method, fan_in_noise, language_model_of
from vsr_train.networks.conv import FrameConv
from vsr_train.networks.hooks import ConvSite, Site
from vsr_train.networks.lip_reader import LipReader
from vsr_train.networks.sublayers import Projection

_RANK = 8
# The same at every rank, so that a prompt padded with zeros to an engine's larger rank means the same.
_SCALE = 2


class _Lora(Method):
    setting = "rank"
    stored_as: ClassVar[str]

    @classmethod
    def initial(cls, slot: Slot, network: LipReader, generator: torch.Generator) -> Tensor:
        return fan_in_noise(slot, generator) if slot.name.endswith(".a") else torch.zeros(slot.shape)

    @classmethod
    def _pair(cls, site: str, shape: Sequence[int], rank: int | None) -> list[Slot]:
        outputs, *inputs = shape
        return [
            Slot(f"{cls.stored_as}.{site}.a", (rank or _RANK, *inputs), padded_axis=0),
            Slot(f"{cls.stored_as}.{site}.b", (outputs, rank or _RANK), padded_axis=1),
        ]

    def _factors(self, site: str) -> tuple[Tensor, Tensor]:
        return self.values[f"{self.stored_as}.{site}.a"], _SCALE * self.values[f"{self.stored_as}.{site}.b"]

    def _beside(self, result: Tensor, site: str, steps: Tensor) -> Tensor:
        a, b = self._factors(site)
        return result + F.linear(F.linear(steps, a), b)


class ConvLora(_Lora):
    """On every padded convolution of the front end."""

    name = stored_as = "lora-conv"
    learning_rate = 0.005
    steps = 160

    @classmethod
    def slots(cls, network: LipReader, size: int | None) -> list[Slot]:
        sites = filter(cls._adapts, network.sites(FrameConv))
        return [slot for site in sites for slot in cls._pair(site.name, site.weight.shape, size)]

    @classmethod
    def _adapts(cls, site: ConvSite) -> bool:
        return True

    def kernel(self, kernel: Tensor, site: ConvSite) -> Tensor:
        if not self._adapts(site):
            return kernel
        # A kernel is far smaller than the maps that it runs over, so the change is made here.
        a, b = self._factors(site.name)
        return kernel + (b @ a.flatten(1)).reshape(kernel.shape)


class BlockLora(ConvLora):
    """On each residual block's first convolution, as in Yeo et al. It fits the slots of `lora-conv`."""

    name = "lora-block"

    @classmethod
    def _adapts(cls, site: ConvSite) -> bool:
        return site.name.endswith(".conv1")


class AttentionLora(_Lora):
    """On the queries, keys and values of the back end."""

    name = stored_as = "lora-att"
    learning_rate = 0.007
    steps = 160

    @classmethod
    def slots(cls, network: LipReader, size: int | None) -> list[Slot]:
        sites = network.sites(Projection)
        return [slot for site in sites for slot in cls._pair(site.name, site.weight.shape, size)]

    def projection(self, result: Tensor, site: Site, steps: Tensor) -> Tensor:
        return self._beside(result, site.name, steps)


class LanguageLora(_Lora):
    """On the queries, keys and values of a language model."""

    name = stored_as = "llm-lora"
    level = "language"
    in_decoder = True
    learning_rate = 0.0005
    steps = 100

    @classmethod
    def slots(cls, network: LipReader, size: int | None) -> list[Slot]:
        sites = language_model_of(network, cls.name).projections
        return [slot for site in sites for slot in cls._pair(site.name, site.shape, size)]

    def language_projection(self, result: Tensor, site: Site, steps: Tensor) -> Tensor:
        return self._beside(result, site.name, steps)
