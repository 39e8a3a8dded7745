"""A recording is a stream that ends."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from vsr_runtime.decoding.transcript import Transcript, Update, joined
from vsr_runtime.limits import FPS, MAX_SECONDS
from vsr_runtime.streaming.endpointer import Endpointing
from vsr_runtime.streaming.pipeline import Pipeline
from vsr_runtime.streaming.segmenter import Segmenter, SegmenterOptions, SegmentSink
from vsr_runtime.streaming.speech import Speech
from vsr_runtime.vision.gaps import Gap, commonest_gap, frames_in, no_face_error
from vsr_runtime.vision.lip_clip import Framing, LipClip
from vsr_runtime.vision.lip_crop import MouthFrame
from vsr_runtime.vision.mouth_check import Problem

# A caller who gives no more than this expects one utterance, so a gap that may hide it is an error.
_SHORT_CLIP_FRAMES = 8 * FPS


def updates_in(mouth_frames: Iterable[MouthFrame], pipeline: Pipeline) -> Iterator[Update]:
    """Raises at the end if the mouth could hardly ever be read."""
    return (update for _, update in _updates(mouth_frames, [Segmenter(pipeline)]))


def read_together(mouth_frames: Iterable[MouthFrame], pipelines: Sequence[Pipeline]) -> list[Transcript]:
    """What each pipeline makes of one recording."""
    segmenters = list(map(Segmenter, pipelines))
    updates = list(_updates(mouth_frames, segmenters))
    return [
        _transcript([update for owner, update in updates if owner is segmenter], pipeline, segmenter)
        for pipeline, segmenter in zip(pipelines, segmenters, strict=True)
    ]


def read_clip(clip: LipClip, pipeline: Pipeline) -> Transcript:
    segmenter = Segmenter(pipeline, clip.start)
    return _transcript(_clip_updates(clip, segmenter), pipeline, segmenter)


def speech_of(take: LipClip, framing: Framing | None = None) -> Speech | None:
    """One take, which no rest ends. None if the lips do not move."""
    return next(spans_of(take, Endpointing(longest=MAX_SECONDS - 1), framing, held=True), None)


def spans_of(
    clip: LipClip, endpointing: Endpointing | None = None, framing: Framing | None = None, held: bool = False
) -> Iterator[Speech]:
    """With no network to ask, a rest of `open_pause` ends each."""
    sink = SegmentSink(SegmenterOptions(clip.spec, endpointing or Endpointing(), framing or Framing(), held))
    _clip_updates(clip, Segmenter(sink, clip.start))
    return (segment.speech for segment in sink.segments)


def _clip_updates(clip: LipClip, segmenter: Segmenter) -> list[Update]:
    segmenter.pressed = True
    return [update for frame in frames_in(clip) for update in segmenter.hear(frame)] + segmenter.finish()


def _updates(
    mouth_frames: Iterable[MouthFrame], segmenters: Sequence[Segmenter]
) -> Iterator[tuple[Segmenter, Update]]:
    problems, faces = Counter[Problem | None](), 0
    for frame in mouth_frames:
        problems[frame.problem] += 1
        faces += frame.mouth is not None
        yield from ((one, update) for one in segmenters for update in one.push(frame))
    yield from ((one, update) for one in segmenters for update in one.finish() + one.other_face())
    if not faces and problems.total() <= _SHORT_CLIP_FRAMES:
        raise no_face_error(problems)
    if problems[None] < min(FPS, problems.total() / 3):
        problem = next(problem for problem, _ in problems.most_common() if problem is not None)
        raise segmenters[0].gaps.get(problem, Gap(problem, 0, 0)).error(" throughout")


def _transcript(updates: list[Update], pipeline: Pipeline, segmenter: Segmenter) -> Transcript:
    result = joined(updates, pipeline.reader.calibrated)
    gaps = [] if result.text else [gap for gap in segmenter.gaps.values() if not gap.is_warm_up]
    if segmenter.tick <= _SHORT_CLIP_FRAMES and (pipeline.cut_off_by or gaps):
        raise (pipeline.cut_off_by or commonest_gap(gaps)).error()
    return result if result.text or pipeline.has_moved else replace(result, reason="still")
