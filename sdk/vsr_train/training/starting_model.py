"""The model that a training run starts from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vsr_runtime.errors import TrainingError
from vsr_runtime.text.labels import LabelledClip
from vsr_runtime.text.tokenizer import END, Tokenizer
from vsr_train.backbones.backbone import Backbone, Model
from vsr_train.backbones.hub import is_repository
from vsr_train.backbones.language_models import open_language_model
from vsr_train.data.corpus import characters_for
from vsr_train.networks.lip_reader import LipReader
from vsr_train.training.settings import TrainingSettings


def starting_model(
    settings: TrainingSettings,
    clips: Sequence[LabelledClip],
    init: Backbone | None,
    subwords: Tokenizer | None,
) -> Model:
    if init is not None and (init.network.decoder or init.tokenizer.model):
        if subwords is not None:
            raise TrainingError(f"{init.folder}: this backbone keeps its own tokens. Drop --tokenizer.")
        return Model(init.network.requires_grad_(), init.tokenizer, init.language_model)
    if subwords is not None and settings.network.output == "class":
        raise TrainingError("a network that classifies words cannot use sub-words. Drop --tokenizer.")
    tokenizer = subwords or _tokenizer(settings, clips)
    network = LipReader(settings.network, len(tokenizer))
    if init is not None:
        # The words may differ. Those that the two share keep their rows of the head.
        old_rows = {token: row for row, token in enumerate(init.tokenizer.tokens)}
        rows = [row for row, token in enumerate(tokenizer.tokens) if token in old_rows]
        weights = network.state_dict() | init.network.state_dict()
        for name, fresh in network.head.state_dict(prefix="head.").items():
            fresh[rows] = weights[name][[old_rows[tokenizer.tokens[row]] for row in rows]]
            weights[name] = fresh
        network.load_state_dict(weights)
    return Model(network, tokenizer, None)


def with_language_model(encoder: Backbone, name: str) -> Model:
    """The backbone's encoder and CTC head, with this language model in place of any decoder."""
    if encoder.network.config.output == "class":
        raise TrainingError(f"{encoder.folder}: a language model needs an encoder that reads sentences.")
    llm = open_language_model(name)
    # The name is stored, and a path would say more than the user means to share.
    decoder = llm.config(name if is_repository(name) else Path(name).resolve().name)
    network = LipReader(replace(encoder.network.config, decoder=decoder), len(encoder.tokenizer), llm.network)
    for name, part in encoder.network.named_children():
        if name != "decoder":
            network.get_submodule(name).load_state_dict(part.state_dict())
    return Model(network, encoder.tokenizer, llm)


def _tokenizer(settings: TrainingSettings, clips: Sequence[LabelledClip]) -> Tokenizer:
    words = {word for clip in clips for word in clip.words}
    if settings.units == "characters":
        return Tokenizer([*characters_for(words), END] if settings.network.decoder else characters_for(words))
    return Tokenizer.of_words(words, blank=settings.network.output == "ctc")
