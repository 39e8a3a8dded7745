"""A user's own words and word sequences: from a file of their text into their prompt."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

from vsr_runtime.errors import EngineError, LabelError
from vsr_runtime.formats.atomic import check_file_target
from vsr_runtime.formats.prompt_file import USUAL_BYTES, Prompt
from vsr_runtime.inference.engine import Engines
from vsr_runtime.recognizer import open_prompt
from vsr_runtime.text.ngram_lm import count_sequences
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.text_file import read_text
from vsr_runtime.text.tokenizer import BaseTokenizer
from vsr_runtime.user import User

PathLike = str | os.PathLike[str]
MAX_SEQUENCES = 5000
MAX_TEXT_BYTES = 5 << 20
_LONGEST_WORD = 40
_SENTENCE_END = re.compile(r"[.!?]\s|\n")


def read_user_text(path: Path, text_tokenizer: BaseTokenizer) -> Counter[str]:
    """Words that the model cannot spell are passed over."""

    @cache
    def spellable(word: str) -> bool:
        try:
            return len(word) <= _LONGEST_WORD and bool(text_tokenizer.encode_word(word))
        except LabelError:
            return False

    def runs(text: str) -> Iterator[list[str]]:
        for sentence in _SENTENCE_END.split(text):
            yield from (list(run) for usable, run in groupby(spoken_words(sentence), spellable) if usable)

    counts = count_sequences(runs(read_text(path, LabelError, MAX_TEXT_BYTES)))
    if not counts:
        raise LabelError(f"{path}: there is no word here that the model can spell. Use plain English text.")
    return counts


def commonest(counts: Mapping[str, int], limit: int = MAX_SEQUENCES) -> dict[str, int]:
    """Every word that fits comes first, as a name said once is what a model knows least."""
    words = sorted((item for item in counts.items() if " " not in item[0]), key=lambda item: -item[1])
    kept = dict(words[: limit * 2 // 3])
    longer = sorted(
        (item for item in counts.items() if " " in item[0]), key=lambda i: (-i[1], i[0].count(" "))
    )
    return dict(sorted((kept | dict(longer[: limit - len(kept)])).items()))


def with_ngrams(prompt: Prompt, habits: dict[str, int] | None) -> Prompt:
    """As many as leave a prompt within its usual size."""
    small = len(prompt.to_bytes()) <= USUAL_BYTES
    while habits:
        fuller = replace(prompt, header=replace(prompt.header, habits=habits))
        if not small or len(fuller.to_bytes()) <= USUAL_BYTES:
            return fuller
        habits = commonest(habits, len(habits) * 3 // 4)
    return prompt


def add_text(
    text: PathLike,
    out: PathLike,
    *,
    prompt: PathLike | bytes | None = None,
    engine: PathLike | None = None,
    force: bool = False,
) -> int:
    """Adds a user's wording to their prompt, or to a new one, with no clips and no PyTorch.

    Args:
        text: A file of what they tend to say or write.
        out: The prompt file to write.
        prompt: The prompt to add to. All else in it stays.
        engine: As for `Recognizer`.
        force: Replace `out`.

    Returns:
        How many words and word sequences the prompt holds.

    Raises:
        LabelError, PromptError, EngineError, OutputError
    """
    check_file_target(Path(out), force)
    earlier = open_prompt(prompt)
    user = User(Engines(engine, "cpu").of(earlier), earlier)
    manifest, header = user.engine.manifest, user.prompt.header
    if manifest.output != "ctc" or (manifest.decoder and manifest.decoder.kind == "llm"):
        raise EngineError(f"{text}: this engine's search takes no n-grams from a text.")
    counts = Counter(header.habits) + read_user_text(Path(text), user.engine.text_tokenizer)
    fuller = with_ngrams(user.prompt, commonest(counts))
    fuller.save(Path(out), force)
    return len(fuller.header.habits or ())
