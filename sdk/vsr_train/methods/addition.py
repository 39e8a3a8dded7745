"""The addition prompt (Kim et al., equation 4): one picture, added to every normalised frame."""

from torch import Tensor

from vsr_runtime.formats.manifest import Slot
from vsr_train.methods.base import Method
from vsr_train.networks.lip_reader import LipReader


class Addition(Method):
    name = "add"
    learning_rate = 0.03

    @classmethod
    def slots(cls, network: LipReader, size: int | None) -> list[Slot]:
        return [Slot("add.frame", network.frame_shape)]

    def frames(self, frames: Tensor) -> Tensor:
        return frames + self.values["add.frame"]
