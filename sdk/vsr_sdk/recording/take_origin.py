"""Which clip each take of a prompt was learned from. Names cannot tell: every folder has a take-001.mp4."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vsr_runtime.enrolment.learner import DeviceLearner
from vsr_runtime.errors import VsrError
from vsr_runtime.formats.prompt_file import Prompt
from vsr_runtime.formats.takes import OTHER, Sample
from vsr_runtime.phrases.book import Book, Take
from vsr_runtime.phrases.take_set import Exemplar
from vsr_runtime.progress import OnProgress, Progress
from vsr_runtime.streaming.takes import sample_of_take, samples_of_others
from vsr_runtime.vision.extract import extract_lips

# A correlation, as the backend and the tracker move the features of one clip a little.
_SAME_CLIP = 0.9


def origins(
    prompt: Prompt, clips: Sequence[Path], engine: str | None, on_progress: OnProgress
) -> dict[Take, Path | None]:
    """For each take but corrections: the clip with its name and its features, if there is one."""
    book, learner = Book(prompt), DeviceLearner(engine, prompt)
    encode = learner.encoder(prompt)
    recorded = [take for take in book.exemplars if not take.record.corrected]
    found: dict[Take, Path | None] = dict.fromkeys(map(book.take_of, recorded))
    for done, clip in enumerate(clips):
        on_progress(Progress("finding the enrolled takes", done, len(clips)))
        if not (namesakes := [take for take in recorded if take.record.name == clip.name]):
            continue
        try:
            lips = extract_lips(clip, spec=learner.crop)
        except VsrError:
            continue
        for is_talk in {take.record.phrase == OTHER for take in namesakes}:
            source = lips, encode, prompt.network
            try:
                samples = samples_of_others(*source) if is_talk else [sample_of_take(*source)]
            except VsrError:
                continue
            same = (take for take in namesakes if any(_is_same(take, sample) for sample in samples))
            found |= dict.fromkeys(map(book.take_of, same), clip)
    return found


def _is_same(take: Exemplar, sample: Sample) -> bool:
    same_length = take.record.duration == sample.duration and take.frames.shape == sample.frames.shape
    return same_length and bool(np.corrcoef(take.frames.ravel(), sample.frames.ravel())[0, 1] > _SAME_CLIP)
