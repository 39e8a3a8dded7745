"""Any combination of methods with their settings, written as `add+pad:3+lora:4`."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from vsr_runtime.errors import TrainingError
from vsr_runtime.formats.manifest import Slot
from vsr_runtime.limits import MAX_PROMPT_TOKENS
from vsr_train.methods.adaptation import Adaptation, Level, Values
from vsr_train.methods.adapter import AttentionAdapter, FeedForwardAdapter
from vsr_train.methods.addition import Addition
from vsr_train.methods.base import Method
from vsr_train.methods.concatenation import Concatenation
from vsr_train.methods.language_prompt import LanguagePrompt
from vsr_train.methods.lora import AttentionLora, BlockLora, ConvLora, LanguageLora
from vsr_train.methods.padding import Padding
from vsr_train.methods.together import Together
from vsr_train.networks.hooks import Hooks
from vsr_train.networks.lip_reader import LipReader, Result
from vsr_train.networks.llm_decoder import LlmDecoder

_ALL = (
    *(Addition, Padding, Concatenation, BlockLora, ConvLora, AttentionLora),
    *(AttentionAdapter, FeedForwardAdapter, LanguagePrompt, LanguageLora),
)
METHODS: dict[str, type[Method]] = {method.name: method for method in _ALL}
_PAIRS = {"lora": ("lora-conv", "lora-att"), "adapter": ("adapter-att", "adapter-ffn")}
_PART = re.compile(r"([a-z-]+)(?:\s*:\s*([0-9]{1,6}))?")
MAX_SIZE = MAX_PROMPT_TOKENS
# The vision level of Yeo et al., as their released code has it.
_PRESETS = {"yeo": "pad+lora-block+lora-att"}
# Best first. They leave the front end alone, which is most of a step's cost.
_DEFAULTS = ("lora-att+adapter", "lora-att:2+adapter:1", "lora-att:1")
_DEFAULTS_WITH_LLM = (
    *(f"pad+lora{rank}+llm-prompt" for rank in ("", ":4", ":2", ":1")),
    "lora-att:1+llm-prompt",
)
_MAX_DEFAULT_VALUES = 225_000
EVERY_VISION_METHOD = "add+pad+cat:16+lora:16+adapter:16"
_WITHOUT_CONV_LORA = "add+pad+lora-att+adapter"


@dataclass(frozen=True)
class Recipe(Adaptation):
    parts: tuple[tuple[type[Method], int | None], ...]

    @classmethod
    def parse(cls, text: str) -> "Recipe":
        sizes: dict[str, int | None] = {}
        spelled_out = "+".join(_PRESETS.get(part.strip(), part) for part in text.lower().split("+"))
        for part in spelled_out.split("+"):
            written, size = _parse_part(part.strip())
            for name in _PAIRS.get(written, (written,)):
                if sizes.setdefault(name, size) != size:
                    raise TrainingError(f"{text!r} sets {name} twice. Keep one setting.")
        if {ConvLora.name, BlockLora.name} <= sizes.keys():
            raise TrainingError(f"{text!r} has lora-conv, which includes lora-block. Keep one.")
        return cls(tuple((method, sizes[name]) for name, method in METHODS.items() if name in sizes))

    def __str__(self) -> str:
        sizes = {method.name: "" if size is None else f":{size}" for method, size in self.parts}
        text = "+".join(name + size for name, size in sizes.items())
        for pair, (first, second) in _PAIRS.items():
            if first in sizes and sizes[first] == sizes.get(second):
                text = text.replace(f"{first}{sizes[first]}+{second}", pair)
        return text or "none"

    def slots(self, network: LipReader) -> list[Slot]:
        slots = [method.slots(network, size) for method, size in self.parts]
        if [] in slots:
            raise TrainingError(f"this backbone has no layer for {self.parts[slots.index([])][0].name}.")
        return [slot for own in slots for slot in own]

    def bind(self, values: Mapping[str, Tensor]) -> Hooks:
        """`values` holds every slot. A masked one whose mask is absent is used whole."""
        return Together([method(values) for method, _ in self.parts])

    def initial(self, network: LipReader, generator: torch.Generator) -> Values:
        return {
            slot.name: method.initial(slot, network, generator)
            for method, size in self.parts
            for slot in method.slots(network, size)
        }

    def learning_rate(self, name: str) -> float:
        """Each method's own rate is for using it alone. Together, their steps add up."""
        together = sum(method.level == self.level(name) for method, _ in self.parts)
        return METHODS[name.partition(".")[0]].learning_rate / math.sqrt(together)

    def steps(self, name: str) -> int:
        return METHODS[name.partition(".")[0]].steps

    @property
    def changes_front_end(self) -> bool:
        return any(method.changes_front_end() for method, _ in self.parts)

    @property
    def is_prompt(self) -> bool:
        return all(method.is_prompt for method, _ in self.parts)

    def level(self, name: str) -> Level:
        return METHODS[name.partition(".")[0]].level

    def run(self, network: LipReader, values: Values, views: Tensor, lengths: Tensor) -> Result:
        result: Result = network(views, lengths, self.bind(values))
        return result


def default_recipes(network: LipReader) -> list[Recipe]:
    """Those that leave room for phrases and n-grams within 500 KB, best first."""
    names = _DEFAULTS_WITH_LLM if isinstance(network.decoder, LlmDecoder) else _DEFAULTS
    return [Recipe.parse(name) for name in [one for one in names if _is_small(one, network)] or names[-1:]]


def _is_small(recipe: str, network: LipReader) -> bool:
    return sum(slot.size for slot in Recipe.parse(recipe).slots(network)) <= _MAX_DEFAULT_VALUES


def default_recipe(network: LipReader) -> Recipe:
    return default_recipes(network)[0]


def engine_recipe(network: LipReader, method: str | None) -> Recipe:
    """What an engine has slots for. By default, every method that costs little while it is unused."""
    has_llm, choice = isinstance(network.decoder, LlmDecoder), (method or "").strip().lower()
    if choice == "none":
        return Recipe(())
    if choice == "all":
        return Recipe.parse(EVERY_VISION_METHOD + has_llm * "+llm-prompt:16+llm-lora")
    if choice:
        return Recipe.parse(choice)
    # Slots for LoRA in a large front end cost time even when they are unused.
    with_conv_lora = _is_small("pad+lora:1+llm-prompt" if has_llm else "lora:2+adapter:2", network)
    return Recipe.parse(
        (EVERY_VISION_METHOD if with_conv_lora else _WITHOUT_CONV_LORA) + has_llm * "+llm-prompt:16"
    )


def _parse_part(part: str) -> tuple[str, int | None]:
    match = _PART.fullmatch(part)
    if not match or match[1] not in METHODS.keys() | _PAIRS.keys():
        raise TrainingError(
            f"there is no method {part!r}. Choose from {', '.join([*METHODS, *_PAIRS, *_PRESETS])}, "
            "join several with +, and give a setting as in lora:4."
        )
    if match[2] is None:
        return match[1], None
    setting = METHODS[_PAIRS.get(match[1], (match[1],))[0]].setting
    if setting is None:
        raise TrainingError(f"{match[1]} has no setting. Write it without a number.")
    if not 1 <= int(match[2]) <= MAX_SIZE:
        raise TrainingError(f"the {setting} in {part!r} must be from 1 to {MAX_SIZE}.")
    return match[1], int(match[2])
