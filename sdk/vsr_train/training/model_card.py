"""The model card that training writes beside a new backbone."""

from collections.abc import Sequence

from vsr_runtime.formats.scores import Score
from vsr_train.backbones.backbone import Backbone, Model
from vsr_train.data.training_clip import TrainingClip, seconds_of
from vsr_train.networks.config import LanguageModelConfig
from vsr_train.training.settings import TrainingSettings


def model_card(
    name: str,
    model: Model,
    takes: Sequence[TrainingClip],
    settings: TrainingSettings,
    validation: Score,
    init: Backbone | None,
) -> str:
    network, llm = model.network, model.network.config.decoder
    units = "sub-words" if model.tokenizer.model else settings.units
    parameters = sum(weight.numel() for weight in network.parameters())
    speakers = len({take.speaker for take in takes} - {""})
    card = (
        f"# {name}\n\n"
        f"A lip-reading backbone of {parameters:,} parameters, made by `vsr-sdk train`. "
        f"It reads {network.config.crop} crops, and its output is {units}.\n\n"
        "## Training\n\n"
        f"- Clips: {len(takes)} ({seconds_of(takes) / 60:.0f} minutes).\n"
        f"- Speakers: {speakers or 'not named'}.\n"
        f"- {settings.steps} steps of {settings.augmentation.size} clips, "
        f"at a rate of {settings.learning_rate}, with seed {settings.seed}.\n"
        f"- WER on validation clips: {validation.wer}.\n\n"
        "## Licence\n\n"
        "The weights carry the terms of the video that they learned from. State them before you share it.\n"
    )
    if isinstance(llm, LanguageModelConfig):
        card += f"\nIt holds a copy of the language model {llm.name}, whose terms hold too.\n"
    if init is None:
        return card
    quoted = "".join(f"> {line}\n" for line in init.card.splitlines())
    return f"{card}\nTraining started from {init.config.backbone}, whose terms hold too:\n\n{quoted}"
