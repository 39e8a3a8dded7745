"""The networks that `vsr-sdk train --network` knows, each with the settings that it is trained with."""

from dataclasses import replace

from vsr_runtime.vision.lip_clip import CropSpec
from vsr_train.backbones.auto_avsr import AUTO_AVSR
from vsr_train.data.batches import AugmentationConfig
from vsr_train.networks.config import (
    AttentionDecoderConfig,
    BackEndConfig,
    LanguageModelConfig,
    NetworkConfig,
    ResNetConfig,
    StackedConfig,
    View,
)
from vsr_train.recipes.grid import GRID
from vsr_train.training.settings import GENERAL, TrainingSettings


def _as_in_the_paper(network: NetworkConfig, batch: int, rate: float, warm_up: int) -> TrainingSettings:
    """Kim et al., section 4.2. They give no number of steps and no weight decay."""
    augmentation = AugmentationConfig(
        batch, spliced=0, silent=0, timing=0, gentle=0, speaker_balance=1, plain=True
    )
    return TrainingSettings(
        steps=10 * warm_up,
        learning_rate=rate,
        warm_up=warm_up,
        weight_decay=0.01,
        optimiser="adamw",
        augmentation=augmentation,
        network=network,
        units="words",
    )


_GRID = NetworkConfig(
    crop=CropSpec(64, 128, "rgb"),
    view=View(top=0, left=0, height=64, width=128, shrink=1),
    normalisation="standard",
    front_end=StackedConfig(),
    back_end=BackEndConfig("transformer", width=256, layers=4, heads=4, feed_forward=1024),
)
_LRW = NetworkConfig(
    crop=CropSpec(112, 112),
    view=View(top=0, left=0, height=112, width=112, shrink=1),
    normalisation="standard",
    front_end=ResNetConfig(),
    back_end=BackEndConfig("transformer", width=512, layers=6, heads=8, feed_forward=2048),
    output="class",
)
_SMALL_AUTO_AVSR = replace(
    AUTO_AVSR,
    view=View(),
    front_end=ResNetConfig("swish-resnet", (32, 48, 64, 128)),
    back_end=BackEndConfig("conformer", width=128, layers=3, heads=4, feed_forward=256),
    decoder=AttentionDecoderConfig(layers=2),
)
_PROJECTOR = TrainingSettings(
    steps=600,
    learning_rate=6e-3,
    warm_up=10,
    weight_decay=0.0,
    augmentation=AugmentationConfig(8, gentle=0.5),
    recipe=GRID,
)
"""For the projector of a language-model decoder. All else is frozen."""
PRESETS = {
    "tiny": TrainingSettings(
        augmentation=AugmentationConfig(size=6, views=2, disfluent=0.25, tight=0.25, speaker_balance=0.6),
        network=NetworkConfig(auxiliary_heads=True),
        recipe=GRID,
        prompted=0.3,
        averaged=0.5,
    ),
    "grid": _as_in_the_paper(_GRID, batch=112, rate=0.008, warm_up=5000),
    "lrw": _as_in_the_paper(_LRW, batch=400, rate=0.004, warm_up=10_000),
    "conformer": replace(_as_in_the_paper(AUTO_AVSR, batch=8, rate=1e-4, warm_up=1000), units="characters"),
    "conformer-small": TrainingSettings(3000, network=_SMALL_AUTO_AVSR, recipe=GRID),
}
RECIPES = {recipe.name: replace(recipe, suits=None) for recipe in (GENERAL, GRID)}
"""As the user names them, whatever the corpus."""


def preset_of(network: NetworkConfig, projector: bool = False) -> TrainingSettings:
    """Settings for this network: those of the preset with its front end, or with one of that kind."""
    if projector or isinstance(network.decoder, LanguageModelConfig):
        return replace(_PROJECTOR, network=network)
    related = [one for one in PRESETS.values() if one.network.front_end.kind == network.front_end.kind]
    preset = max(related, key=lambda one: one.network.front_end == network.front_end)
    heads = network.auxiliary_heads or (preset.network.auxiliary_heads and network.decoder is None)
    return replace(preset, network=replace(network, auxiliary_heads=heads))
