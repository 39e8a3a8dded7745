"""Counts the n-grams of a user's text, and stores them in their prompt for shallow fusion."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

from vsr_runtime.enrolment.replaced_prompt import ReplacedPrompt, without_learned
from vsr_runtime.errors import EngineError, LabelError, OutputError
from vsr_runtime.formats.atomic import check_file_target
from vsr_runtime.formats.manifest import SUBWORDS_FILE, find_engine, read_engine_file, read_manifest
from vsr_runtime.formats.prompt_file import USUAL_BYTES, Prompt, PromptHeader
from vsr_runtime.inference.engine import built_in_for
from vsr_runtime.recognizer import open_prompt
from vsr_runtime.text.ngram_lm import count_sequences
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.text_file import read_text
from vsr_runtime.text.tokenizer import BaseTokenizer, open_tokenizer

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


def ngrams_for(engine: Path, text: Path) -> Counter[str]:
    """It reads the engine's tokenizer, and starts no graph."""
    manifest = read_manifest(engine)
    if manifest.output != "ctc" or (manifest.decoder and manifest.decoder.kind == "llm"):
        raise EngineError(f"{text}: this engine's search takes no n-grams from a text.")
    subwords = read_engine_file(engine, SUBWORDS_FILE) if SUBWORDS_FILE in manifest.files else None
    return read_user_text(text, open_tokenizer(manifest.tokens, subwords))


def commonest(counts: Mapping[str, int], limit: int = MAX_SEQUENCES) -> dict[str, int]:
    """Unigrams get up to two thirds of the room, because rare names are what the model knows least."""
    words = sorted((item for item in counts.items() if " " not in item[0]), key=lambda item: -item[1])
    kept = dict(words[: limit * 2 // 3])
    longer = sorted(
        (item for item in counts.items() if " " in item[0]), key=lambda i: (-i[1], i[0].count(" "))
    )
    return dict(sorted((kept | dict(longer[: limit - len(kept)])).items()))


def with_ngrams(prompt: Prompt, counts: dict[str, int]) -> Prompt:
    """As many as leave a prompt within its usual size."""
    small = len(prompt.to_bytes()) <= USUAL_BYTES
    while counts:
        fuller = replace(prompt, header=replace(prompt.header, habits=counts))
        if not small or len(fuller.to_bytes()) <= USUAL_BYTES:
            return fuller
        counts = commonest(counts, len(counts) * 3 // 4)
    return prompt


def add_text(
    text: PathLike,
    out: PathLike,
    *,
    prompt: PathLike | bytes | None = None,
    engine: PathLike | None = None,
    force: bool = False,
    keep_corrections: bool | None = None,
) -> int:
    """Adds a user's wording to their prompt, or to a new one, with no clips and no PyTorch.

    Args:
        text: A file of what they tend to say or write.
        out: The prompt file to write.
        prompt: The prompt to add to. All else in it stays.
        engine: As for `Recognizer`.
        force: Replace `out`.
        keep_corrections: False gives up the corrections and other speech that `out` holds.

    Returns:
        How many words and word sequences the prompt holds.

    Raises:
        LabelError, PromptError, EngineError, OutputError
    """
    check_file_target(Path(out), force)
    earlier = open_prompt(prompt)
    replaced = ReplacedPrompt.at(Path(out), earlier)
    is_resumed = earlier is not None and replaced.digest == earlier.digest
    if replaced.prompt and keep_corrections is False:
        earlier = without_learned(replaced.prompt) if is_resumed else earlier
    elif replaced.prompt and not is_resumed:
        raise OutputError(
            f"{out}: its corrections and other speech would be lost. "
            "Add to it with --resume, or give them up with --drop-corrections."
        )
    folder = find_engine(engine or built_in_for(earlier))
    manifest = read_manifest(folder)
    start = earlier or Prompt(PromptHeader(manifest.backbone), {})
    start.graph_inputs(manifest.backbone, manifest.slots)  # raises unless the engine can use it
    fuller = with_ngrams(start, commonest(Counter(start.header.habits) + ngrams_for(folder, Path(text))))
    fuller.save(Path(out), force, replaced.digest)
    return len(fuller.header.habits or ())
