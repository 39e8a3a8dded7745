"""The addition prompt (Kim et al., equation 4): one picture, added to every normalised frame."""

import torch.nn.functional as F
from torch import Tensor

from vsr_runtime.formats.manifest import Slot
from vsr_train.methods.base import Method
from vsr_train.networks.hooks import ConvSite
from vsr_train.networks.lip_reader import LipReader


class Addition(Method):
    name = "add"
    learning_rate = 0.0225
    steps = 1400
    is_prompt = True

    @classmethod
    def slots(cls, network: LipReader, size: int | None) -> list[Slot]:
        return [Slot("add.frame", network.frame_shape)]

    def frames(self, frames: Tensor) -> Tensor:
        picture = self.values["add.frame"]
        return frames if picture.requires_grad else frames + picture

    def ring(self, ring: Tensor | None, site: ConvSite) -> Tensor | None:
        picture = self.values["add.frame"]
        if not (picture.requires_grad and picture.shape == site.input_shape):
            return ring
        # In tuning, conv(x + picture) = conv(x) + conv(picture) spares the gradient of every frame's pixels.
        return F.pad(picture, [site.border] * 4) + (0 if ring is None else ring)
