"""A recording is a stream that ends."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from vsr_runtime.decoding.hypothesis import Completion
from vsr_runtime.decoding.transcript import Transcript, Update, joined
from vsr_runtime.limits import FPS, MAX_SECONDS
from vsr_runtime.streaming.endpointer import Endpointer, Endpointing
from vsr_runtime.streaming.pipeline import Pipeline
from vsr_runtime.streaming.speech import Speech
from vsr_runtime.vision.gaps import BridgedFrame, Gap, commonest_gap, no_face_error
from vsr_runtime.vision.lip_clip import LipClip
from vsr_runtime.vision.lip_crop import MouthFrame
from vsr_runtime.vision.mouth_check import MouthCrop, Problem
from vsr_runtime.vision.movement import moving_frames

# A caller who gives no more than this expects one utterance, so a gap that may hide it is an error.
_SHORT_CLIP_FRAMES = 8 * FPS
_NO_CONTOUR = np.zeros((40, 2), np.float32)


def updates_in(mouth_frames: Iterable[MouthFrame], pipeline: Pipeline) -> Iterator[Update]:
    """Raises at the end if the mouth could hardly ever be read."""
    return (update for _, update in _updates(mouth_frames, [pipeline]))


def read_together(mouth_frames: Iterable[MouthFrame], pipelines: Sequence[Pipeline]) -> list[Transcript]:
    """What each pipeline makes of one recording."""
    updates = list(_updates(mouth_frames, pipelines))
    return [_transcript([update for owner, update in updates if owner is one], one) for one in pipelines]


def _updates(
    mouth_frames: Iterable[MouthFrame], pipelines: Sequence[Pipeline]
) -> Iterator[tuple[Pipeline, Update]]:
    problems, faces = Counter[Problem | None](), 0
    for frame in mouth_frames:
        problems[frame.problem] += 1
        faces += frame.mouth is not None
        yield from ((one, update) for one in pipelines for update in one.push(frame))
    yield from ((one, update) for one in pipelines for update in one.finish() + one.other_face())
    if not faces and problems.total() <= _SHORT_CLIP_FRAMES:
        raise no_face_error(problems)
    if problems[None] < min(FPS, problems.total() / 3):
        problem = next(problem for problem, _ in problems.most_common() if problem is not None)
        raise pipelines[0].gaps.get(problem, Gap(problem, 0, 0)).error(" throughout")


def _transcript(updates: list[Update], pipeline: Pipeline) -> Transcript:
    result = joined(updates, pipeline.reader.calibrated)
    gaps = [] if result.text else [gap for gap in pipeline.gaps.values() if not gap.is_warm_up]
    if pipeline.tick <= _SHORT_CLIP_FRAMES and (pipeline.cut_off_by or gaps):
        raise (pipeline.cut_off_by or commonest_gap(gaps)).error()
    return _with_reason(result, pipeline)


def read_clip(clip: LipClip, pipeline: Pipeline) -> Transcript:
    pipeline.origin, updates = clip.start, []
    for tick, crop in enumerate(clip.crops):
        mouth = MouthCrop(pixels=crop, lips=_NO_CONTOUR, eye_distance=0, in_frame=True)
        updates += pipeline.hear(BridgedFrame(tick, mouth, clip.made_up is not None and clip.made_up[tick]))
    return _with_reason(joined(updates + pipeline.finish(), pipeline.reader.calibrated), pipeline)


def speech_of(take: LipClip) -> Speech | None:
    """One take as the endpointer would cut it, had no rest ended it. None if the lips do not move."""
    return next(spans_of(take, Endpointer(Endpointing(longest=MAX_SECONDS - 1), held=True)), None)


def spans_of(clip: LipClip, endpointer: Endpointer) -> Iterator[Speech]:
    """With no network to ask, each rest is taken to follow speech that might have gone on."""
    moving, spans = moving_frames(clip.crops), []
    for moves in moving:
        if endpointer.push(moves):
            endpointer.tell(Completion.OPEN)
        spans.append(endpointer.finish() if endpointer.is_full else endpointer.take())
    for span in filter(None, [*spans, endpointer.finish()]):
        yield Speech.of(clip.between(span.start, span.end), moving[span.start : span.end])


def _with_reason(result: Transcript, pipeline: Pipeline) -> Transcript:
    return replace(result, reason="still") if not result.text and not pipeline.has_moved else result
