"""Segments in, partials and finals out, from one reading of each."""

from dataclasses import dataclass

from vsr_runtime.decoding.hypothesis import Completion
from vsr_runtime.decoding.transcript import Update
from vsr_runtime.formats.calibration import is_free
from vsr_runtime.streaming.segmenter import Segment, SegmenterOptions, SegmentSink
from vsr_runtime.streaming.span_reader import SpanReader, SpanReading
from vsr_runtime.vision.gaps import Gap

_FRAMES_BETWEEN_PARTIALS = 9


@dataclass(frozen=True)
class PipelineOptions(SegmenterOptions):
    partials: bool = False
    sparse_partials: bool = False
    """For a slow network: a partial only each time that the utterance has grown by half."""


class Pipeline(SegmentSink):
    """The reading of one recording."""

    options: PipelineOptions

    def __init__(self, reader: SpanReader, options: PipelineOptions) -> None:
        super().__init__(options)
        self.reader, self._partial_frames = reader, 0
        self.has_moved = self._has_read = False
        self._latest: tuple[Segment, SpanReading] | None = None
        self.cut_off_by: Gap | None = None
        """The first gap that speech ran into or out of."""

    def completion(self, segment: Segment) -> Completion:
        return self._read(segment).completion

    def is_over(self, segment: Segment) -> bool:
        """Only a spelled sentence shows where its last word ends, so a user's own phrases need a rest."""
        graph = self.reader.graph
        if graph.matcher or not graph.head or is_free(graph.head.mode) or not self.reader.verifier.rejects:
            return False
        reading = self._read(segment)
        silence = segment.end - reading.finals[-1].end
        return reading.completion is Completion.COMPLETE and silence >= self.options.endpointing.pause

    def partial(self) -> list[Update]:
        """Skipped after a reading in the same push, as two passes of the network would delay the camera."""
        segment = None if self._has_read else self.growing
        self.growing, self._has_read = None, False
        wait = max(_FRAMES_BETWEEN_PARTIALS, self._partial_frames // 2 * self.options.sparse_partials)
        if not (segment and self.options.partials) or len(segment.frames) < self._partial_frames + wait:
            return []
        self._partial_frames, partial = len(segment.frames), self.reader.so_far(segment.speech)
        self.owes_a_final |= partial is not None
        return [] if partial is None else [partial]

    def ended(self, segment: Segment) -> tuple[list[Update], int]:
        if segment.is_full:
            reading, used = self.reader.read_unbroken(segment.speech)
        else:
            reading, used = self._read(segment), len(segment.frames)
        is_due = reading.has_speech or self.owes_a_final or self.options.push_to_talk
        self.has_moved, self.owes_a_final, self._partial_frames, self._latest = True, False, 0, None
        self.heard_speech, self.growing = self.heard_speech or reading.has_speech, None
        finals = list(reading.finals) if is_due else []
        # Half a command can look like a whole other one.
        for index, gap in ((0, segment.gap_before), (-1, segment.gap_after)):
            if gap is not None and reading.has_speech:
                self.cut_off_by = self.cut_off_by or gap
                finals[index] = self.reader.interrupted(finals[index])
        return finals, used

    def _read(self, segment: Segment) -> SpanReading:
        if self._latest is None or self._latest[0] is not segment:
            self._latest, self._has_read = (segment, self.reader.read(segment.speech)), True
        return self._latest[1]
