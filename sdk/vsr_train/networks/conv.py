"""The front end's convolution: over one frame, or over a few neighbouring frames."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vsr_train.networks.frame_norm import FrameNorm
from vsr_train.networks.hooks import Hooks


class FrameConv(nn.Conv2d):
    """A 3D convolution is run as a 2D one over stacked frames, which every backend does faster."""

    def __init__(
        self,
        name: str,
        input_shape: tuple[int, int, int],
        channels: int,
        kernel: int = 3,
        stride: int = 1,
        frames: int = 1,
    ) -> None:
        """`input_shape` is one frame's (C, H, W)."""
        super().__init__(input_shape[0] * frames, channels, kernel, stride, kernel // 2, bias=False)
        self.name = name
        self.input_shape = input_shape
        self.output_shape = (channels, (input_shape[1] - 1) // stride + 1, (input_shape[2] - 1) // stride + 1)
        self.border = kernel // 2
        self.frames = frames

    def run(self, maps: Tensor, mask: Tensor, hooks: Hooks, norm: FrameNorm) -> Tensor:
        """maps: (B*T, C, H, W). mask: (B, T), one on real frames and zero on padding."""
        if self.frames > 1:
            clips = maps.reshape(mask.shape[0], -1, *self.input_shape) * mask[:, :, None, None, None]
            maps = self._with_neighbours(clips).flatten(0, 1)
        if self.weight.is_contiguous(memory_format=torch.channels_last):
            maps = maps.contiguous(memory_format=torch.channels_last)
        kernel = hooks.kernel(self.weight, self)
        if norm.training:
            result: Tensor = norm(
                hooks.conv(F.conv2d(maps, kernel, None, self.stride, self.border), self, kernel, mask)
            )
            return result
        # A frozen norm costs nothing in the kernel, and no runtime can fold it across a prompt.
        scale, shift = norm.as_affine()
        kernel = kernel * scale[:, None, None, None]
        return hooks.conv(F.conv2d(maps, kernel, shift, self.stride, self.border), self, kernel, mask)

    def response_to(self, padded_frame: Tensor, kernel: Tensor, mask: Tensor) -> Tensor:
        """What this layer makes of one already padded (C, H, W) picture shown in every real frame."""
        if self.frames == 1:
            return F.conv2d(padded_frame[None], kernel, stride=self.stride)
        per_tap = kernel.unflatten(1, (self.frames, -1)).transpose(0, 1).flatten(0, 1)
        taps = F.conv2d(padded_frame[None], per_tap, stride=self.stride).reshape(self.frames, -1)
        present = self._with_neighbours(mask[:, :, None]).flatten(0, 1)
        return (present @ taps).reshape(-1, *self.output_shape)

    def _with_neighbours(self, clips: Tensor) -> Tensor:
        """(B, T, C, ...) to (B, T, frames*C, ...), with zeros beyond the ends."""
        reach, length = self.frames // 2, clips.shape[1]
        padded = F.pad(clips, (0, 0) * (clips.ndim - 2) + (reach, reach))
        return torch.cat([padded[:, tap : tap + length] for tap in range(self.frames)], dim=2)
