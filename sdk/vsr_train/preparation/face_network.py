"""dlib's face network, run by PyTorch from the file that its maker publishes."""

import bz2
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vsr_runtime.arrays import Floats, Pixels
from vsr_runtime.errors import BackboneError
from vsr_train.hardware import Hardware, explaining_out_of_memory

WHERE_TO_GET = (
    "Download dlib_face_recognition_resnet_model_v1.dat.bz2, which is in the public domain, from "
    "https://github.com/davisking/dlib-models, and name it with --face-model."
)
EMBEDDING_SIZE = 128
# The channels and the stride of each residual block.
_BLOCKS = (
    *[(32, 1)] * 3,
    *[(64, 2), (64, 1), (64, 1), (64, 1)],
    *[(128, 2), (128, 1), (128, 1)],
    *[(256, 2), (256, 1), (256, 1), (256, 2)],
)
_MEAN_COLOUR = (122.782, 117.001, 104.298)
_MOST_BYTES = 32 << 20
# A layer's name, after its length, and then the version of the tensor that holds its parameters.
_LAYER = re.compile(rb"\x01(?:\x05con_\d|\x07affine_|\x04fc_2\x01\x80\x02\x00\x01)\x01\x02")


class FaceNetwork:
    def __init__(self, path: Path) -> None:
        self._device = Hardware.best().device
        try:
            with explaining_out_of_memory("the loading of the face network"):
                layers = iter([one.to(self._device) for one in _parameters(_contents(path))])
            self._stem = _convolution(layers, 3, 32, 7)
            widths = [32, *(channels for channels, _ in _BLOCKS)]
            self._blocks = [
                (
                    _convolution(layers, before, channels, 3),
                    _convolution(layers, channels, channels, 3),
                    stride,
                )
                for before, (channels, stride) in zip(widths, _BLOCKS, strict=False)
            ]
            self._projection = next(layers).view(widths[-1], EMBEDDING_SIZE)
        except OSError as error:
            raise BackboneError(
                f"{path}: cannot read the file ({error.strerror or error}). {WHERE_TO_GET}"
            ) from error
        except (StopIteration, EOFError, IndexError, ValueError, RuntimeError) as error:
            raise BackboneError(f"{path}: this is not dlib's whole face network. {WHERE_TO_GET}") from error

    @torch.no_grad()
    def embed(self, chips: Pixels) -> Floats:
        """(N, 150, 150, 3) aligned RGB faces to (N, 128)."""
        pixels = torch.from_numpy(chips).to(self._device)
        maps = ((pixels - torch.tensor(_MEAN_COLOUR, device=self._device)) / 256).permute(0, 3, 1, 2)
        maps = F.max_pool2d(F.conv2d(maps, *self._stem, stride=2).relu(), 3, 2)
        for first, second, stride in self._blocks:
            # dlib pads only the convolutions that keep the size, and adds unequal maps at their corner.
            inner = F.conv2d(maps, *first, stride=stride, padding=int(stride == 1)).relu()
            inner, shortcut = F.conv2d(inner, *second, padding=1), F.avg_pool2d(maps, stride)
            maps = F.pad(shortcut, (0, 0, 0, 0, 0, inner.shape[1] - shortcut.shape[1]))
            maps[:, :, : inner.shape[2], : inner.shape[3]] += inner
            maps = maps.relu()
        return (maps.mean(dim=(2, 3)) @ self._projection).cpu().numpy()


def _contents(path: Path) -> bytes:
    with path.open("rb") as file:
        packed = file.peek(3).startswith(b"BZh")
        return (bz2.BZ2File(file) if packed else file).read(_MOST_BYTES)


def _parameters(data: bytes) -> Iterator[Tensor]:
    """Each layer's, flat, from the input on. A tensor is four sizes and then its floats."""
    at = 0
    while layer := _LAYER.search(data, at):
        at, sizes = layer.end(), []
        for _ in range(4):  # an integer is its length in bytes, and then those
            sizes.append(int.from_bytes(data[at + 1 : at + 1 + data[at]], "little"))
            at += 1 + data[at]
        values = np.frombuffer(data, "<f4", min(math.prod(sizes), len(data)), at)
        at += values.nbytes
        yield torch.from_numpy(values.copy())


def _convolution(layers: Iterator[Tensor], inputs: int, outputs: int, side: int) -> tuple[Tensor, Tensor]:
    """The weight and the bias, with the affine layer that follows folded in."""
    weight, bias = next(layers).split([outputs * inputs * side * side, outputs])
    scale, shift = next(layers).view(2, outputs)
    return weight.view(outputs, inputs, side, side) * scale[:, None, None, None], bias * scale + shift
