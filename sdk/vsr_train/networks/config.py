"""What a backbone's network is made of: a view of the crop, a front end, a back end and an output."""

from dataclasses import dataclass, field
from typing import Literal

from vsr_runtime.formats.manifest import Output
from vsr_runtime.vision.lip_clip import CropSpec


@dataclass(frozen=True)
class View:
    """The window of the crop that the network looks at, and how many crop pixels make one of its own."""

    top: int = 20
    left: int = 8
    height: int = 64
    width: int = 80
    shrink: int = 2

    @property
    def size(self) -> tuple[int, int]:
        return self.height // self.shrink, self.width // self.shrink


@dataclass(frozen=True)
class ShallowConfig:
    kind: Literal["shallow"] = "shallow"
    stem_channels: int = 32
    stages: tuple[int, ...] = (64, 96)
    """Channels of each residual block. Each halves the map."""


@dataclass(frozen=True)
class StackedConfig:
    kind: Literal["stacked"] = "stacked"
    channels: tuple[int, int, int, int, int] = (32, 64, 96, 32, 64)


@dataclass(frozen=True)
class ResNetConfig:
    kind: Literal["resnet", "swish-resnet"] = "resnet"
    """That of Kim et al., or Auto-AVSR's."""
    stages: tuple[int, ...] = (64, 128, 256, 512)
    """Channels of each pair of blocks."""


@dataclass(frozen=True)
class BackEndConfig:
    kind: Literal["local-conformer", "transformer", "conformer"] = "local-conformer"
    width: int = 128
    layers: int = 4
    heads: int = 4
    feed_forward: int = 384
    dropout: float = 0.1


@dataclass(frozen=True)
class AttentionDecoderConfig:
    kind: Literal["attention"] = "attention"
    layers: int = 6


@dataclass(frozen=True)
class LanguageModelConfig:
    name: str
    """Where the language model came from. The backbone holds its own copy."""
    instruction: tuple[int, ...]
    cue: tuple[int, ...]
    """The model's tokens before the frames, and between them and the text."""
    end: int
    frames_per_token: int = 4
    kind: Literal["llm"] = "llm"


@dataclass(frozen=True)
class TransformerLmConfig:
    """The defaults are those of lm_en_subword."""

    embedding: int = 128
    width: int = 512
    layers: int = 16
    heads: int = 8
    feed_forward: int = 2048


Normalisation = Literal["motion-and-detail", "standard"]


@dataclass(frozen=True)
class NetworkConfig:
    crop: CropSpec = field(default_factory=CropSpec)
    view: View = View()
    normalisation: Normalisation = "motion-and-detail"
    front_end: ShallowConfig | StackedConfig | ResNetConfig = ShallowConfig()
    back_end: BackEndConfig = BackEndConfig()
    output: Output = "ctc"
    decoder: AttentionDecoderConfig | LanguageModelConfig | None = None
    """It writes the text. The CTC head stays beside it."""
    auxiliary_heads: bool = False
    """One tells words from babble, and one gives the features by which a user's own phrases are matched."""
