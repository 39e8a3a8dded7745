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
        kernel, shift = hooks.kernel(self.weight, self), None
        if not norm.training:
            # Batch-norm folding, done here as no runtime can fold it across a prompt.
            scale, shift = norm.as_affine()
            kernel = kernel * scale[:, None, None, None]
        ring, border = hooks.ring(None, self), self.border
        if ring is not None and self.frames > 1 and torch.compiler.is_exporting():
            # Here the ring's response differs by frame, and is far larger than the input.
            maps, ring, border = F.pad(maps, (border,) * 4) + ring, None, 0
        if self.frames > 1:
            clips = maps.reshape(mask.shape[0], -1, *maps.shape[1:]) * mask[:, :, None, None, None]
            maps = self._with_neighbours(clips).flatten(0, 1)
        if self.weight.is_contiguous(memory_format=torch.channels_last):
            maps = maps.contiguous(memory_format=torch.channels_last)
        result = F.conv2d(maps, kernel, shift, self.stride, border)
        if ring is not None:
            # conv(pad(x, ring)) = conv(x) + conv(ring), and the second term is the same for every frame.
            result = result + self._response_to(ring, kernel, mask)
        return norm(result) if norm.training else result

    def _response_to(self, ring: Tensor, kernel: Tensor, mask: Tensor) -> Tensor:
        """What this layer makes of one already padded (C, H, W) picture shown in every real frame."""
        if self.frames == 1:
            return F.conv2d(ring[None], kernel, stride=self.stride)
        per_tap = kernel.unflatten(1, (self.frames, -1)).transpose(0, 1).flatten(0, 1)
        taps = F.conv2d(ring[None], per_tap, stride=self.stride).reshape(self.frames, -1)
        present = self._with_neighbours(mask[:, :, None]).flatten(0, 1)
        return (present @ taps).reshape(-1, *self.output_shape)

    def _with_neighbours(self, clips: Tensor) -> Tensor:
        """(B, T, C, ...) to (B, T, frames*C, ...), with zeros beyond the ends."""
        reach, length = self.frames // 2, clips.shape[1]
        padded = F.pad(clips, (0, 0) * (clips.ndim - 2) + (reach, reach))
        return torch.cat([padded[:, tap : tap + length] for tap in range(self.frames)], dim=2)
