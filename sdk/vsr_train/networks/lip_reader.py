"""The whole network: crops to log-probabilities."""

from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vsr_runtime.formats.manifest import FEATURES_OUTPUT, SPEECH_OUTPUT, DecoderSpec
from vsr_runtime.inference.encoding import SpeechClass
from vsr_train.networks.attention_decoder import AttentionDecoder
from vsr_train.networks.config import AttentionDecoderConfig, NetworkConfig, ResNetConfig, StackedConfig
from vsr_train.networks.conformer import Conformer
from vsr_train.networks.conv import FrameConv
from vsr_train.networks.front_end import FrontEnd, Shape
from vsr_train.networks.hooks import NO_HOOKS, Hooks
from vsr_train.networks.llm_decoder import LlmDecoder
from vsr_train.networks.local_conformer import LocalConformer
from vsr_train.networks.normalise import normalise, normalised_channels
from vsr_train.networks.resnet import ResNet
from vsr_train.networks.shallow import Shallow
from vsr_train.networks.stacked import Stacked
from vsr_train.networks.text_decoder import DecoderContext, TextDecoder
from vsr_train.networks.transformer import Transformer
from vsr_train.networks.transformer_lm import ExternalLm

Site = TypeVar("Site", bound=nn.Module)
_BACK_ENDS = {"local-conformer": LocalConformer, "transformer": Transformer, "conformer": Conformer}


@dataclass(frozen=True)
class Result:
    encoded: Tensor
    """What the head reads: (B, T, D), or its mean over time."""
    logits: Tensor
    """(B, T, tokens) for CTC, or (B, 1, classes)."""
    decoder_context: DecoderContext | None
    features: Tensor
    """(B, T, 2 D), for matching takes: the front end's and the first block's.

    Early layers still describe speech that is none of the learned words.
    """
    speech: Tensor | None
    """(B, T, 3): logits of each `SpeechClass`."""

    @property
    def log_probs(self) -> Tensor:
        return F.log_softmax(self.logits.float(), dim=-1)

    @property
    def per_frame(self) -> tuple[Tensor, ...]:
        """The graph's last outputs, as `LipReader.frame_outputs` names them."""
        speech = () if self.speech is None else (self.speech.float().log_softmax(dim=-1),)
        return self.features.float(), *speech


class LipReader(nn.Module):
    def __init__(self, config: NetworkConfig, tokens: int, language_model: Any = None) -> None:
        super().__init__()
        self.config, self.width = config, config.back_end.width
        self._colours = 3 if config.crop.color == "rgb" else 1
        self.frame_shape = (normalised_channels(config.normalisation, self._colours), *config.view.size)
        self.front_end = _front_end(config, self.frame_shape)
        self.back_end = _BACK_ENDS[config.back_end.kind](config.back_end)
        self.head = nn.Linear(self.width, tokens)
        self.decoder = _decoder(config, tokens, language_model)
        self.speech_head = nn.Linear(self.width, len(SpeechClass)) if config.auxiliary_heads else None

    @property
    def frame_outputs(self) -> tuple[Literal["features", "speech"], ...]:
        return (FEATURES_OUTPUT,) if self.speech_head is None else (FEATURES_OUTPUT, SPEECH_OUTPUT)

    @property
    def decoder_spec(self) -> DecoderSpec | None:
        return self.decoder.spec if self.decoder else None

    @property
    def external_lm(self) -> ExternalLm | None:
        return self.decoder.external_lm if self.decoder else None

    @property
    def front_end_reach(self) -> int | None:
        """How many frames to each side a frame's features depend on. None if on the whole clip."""
        by_clip = self.config.normalisation != "standard"
        return None if by_clip else sum(site.frames // 2 for site in self.sites(FrameConv))

    def view_of(self, crops: Tensor) -> Tensor:
        """uint8 (B, T, H, W[, 3]) to the network's view, (B, T, colours, h, w) in 0..1."""
        view = self.config.view
        window = crops.float()[:, :, view.top : view.top + view.height, view.left : view.left + view.width]
        frames = window.flatten(0, 1)
        frames = frames[:, None] if self._colours == 1 else frames.permute(0, 3, 1, 2)
        if view.shrink > 1:
            frames = F.avg_pool2d(frames, view.shrink)
        return (frames / 255).reshape(crops.shape[0], -1, self._colours, *view.size)

    def frame_features(self, views: Tensor, mask: Tensor, hooks: Hooks = NO_HOOKS) -> Tensor:
        """The front end: (B, T, colours, h, w) to (B, T, D). `mask` is one on real frames."""
        with torch.autocast(views.device.type, enabled=False):
            frames = normalise(self.config.normalisation, views, mask)
        features: Tensor = self.front_end(hooks.frames(frames), mask, hooks)
        return features

    def forward(self, views: Tensor, lengths: Tensor, hooks: Hooks = NO_HOOKS) -> Result:
        """In place of views it takes their `frame_features`, for tuning that leaves the front end alone."""
        mask = (torch.arange(views.shape[1], device=views.device) < lengths[:, None]).float()
        features = hooks.features(views if views.ndim == 3 else self.frame_features(views, mask, hooks))
        encoded, early = self.back_end(features, mask, hooks)
        speech = None if self.speech_head is None else self.speech_head(encoded)
        early = torch.cat([F.layer_norm(one, (self.width,)) for one in (features, early)], dim=2)
        if self.config.output == "class":
            encoded = (encoded * (mask / mask.sum(dim=1, keepdim=True))[:, :, None]).sum(dim=1, keepdim=True)
        decoder_context = None
        if self.decoder is not None:
            decoder_context = DecoderContext(self.decoder, *self.decoder.context(encoded, mask, hooks), hooks)
        return Result(encoded, self.head(encoded), decoder_context, early, speech)

    def sites(self, kind: type[Site]) -> list[Site]:
        """The encoder's layers of one kind, from the input onwards."""
        modules = (*self.front_end.modules(), *self.back_end.modules())
        return [module for module in modules if isinstance(module, kind)]


def own_weights(module: nn.Module) -> dict[str, Tensor]:
    """All but a language model's, which never change and are stored in their own format."""
    return {name: weight for name, weight in module.state_dict().items() if ".language_model." not in name}


def load_own_weights(module: nn.Module, weights: dict[str, Tensor]) -> None:
    foreign = {name: weight for name, weight in module.state_dict().items() if ".language_model." in name}
    module.load_state_dict(weights | foreign)


def _decoder(config: NetworkConfig, tokens: int, language_model: Any) -> TextDecoder | None:
    if config.decoder is None:
        return None
    if isinstance(config.decoder, AttentionDecoderConfig):
        return AttentionDecoder(config.decoder, config.back_end, tokens)
    return LlmDecoder(config.decoder, config.back_end.width, language_model)


def _front_end(config: NetworkConfig, frame_shape: Shape) -> FrontEnd:
    part, width = config.front_end, config.back_end.width
    if isinstance(part, StackedConfig):
        return Stacked(part, frame_shape, width)
    if isinstance(part, ResNetConfig):
        return ResNet(part, frame_shape, width)
    return Shallow(part, frame_shape, width)
