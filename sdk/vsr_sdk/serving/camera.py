"""One connection's camera. Its one stream reads, records and previews, so all three follow the same face."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from vsr_runtime.decoding.transcript import Update
from vsr_runtime.errors import VideoError, VsrError
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.streaming.stream import Preview, Stream
from vsr_runtime.vision.frames import FrameOptions, Region
from vsr_sdk.recording.footage import CameraFrame
from vsr_sdk.recording.recorder import RecordedTake, SpeechRecorder, TalkRecorder
from vsr_sdk.recording.studio import Json
from vsr_sdk.serving.preview import box_of, preview_message

_PREVIEW_SECONDS = 0.19
# Enough for a new tracker's choice of face to become final.
_MASKED_FRAMES = 15
_TIME_REMEDY = "Start each frame with its own time in seconds, as a little-endian float64."


@dataclass(frozen=True)
class Reading:
    reader: Recognizer
    partials: bool
    push_to_talk: bool


@dataclass
class _Recording:
    recorder: SpeechRecorder | TalkRecorder
    text: str
    save: Callable[[RecordedTake], None]
    announced: Json | None = None


class Camera:
    def __init__(self, on_update: Callable[[Update], None], send: Callable[[Json], None]) -> None:
        self._on_update, self._send, self._stream = on_update, send, _new_stream()
        self._reading: Reading | None = None
        self._recording: _Recording | None = None
        self._mask: Region = (0, 0, 0, 0)
        self._previewed_at, self._masked_frames, self.previews = math.inf, 0, False

    def read(self, reading: Reading | None) -> None:
        """With None it only tracks. A take that is under way comes first."""
        if reading != self._reading:
            self._reading = reading
            self._resume()

    def push(self, frame: CameraFrame) -> None:
        if not math.isfinite(frame.time):
            raise VideoError(f"this frame has no time. {_TIME_REMEDY}")
        picture = frame.picture()
        if self._masked_frames:
            (x, y, width, height), self._masked_frames = self._mask, self._masked_frames - 1
            picture = picture.copy()
            picture[max(y, 0) : y + height, max(x, 0) : x + width] = 128
        try:
            self._report(self._stream.push(picture, frame.time))
        except VideoError as error:
            # The runtime's remedies for bad times are for Python callers, and know nothing of byte order.
            if (cause := str(error).partition(". ")[0]).startswith("the timestamps"):
                raise VideoError(f"{cause}. {_TIME_REMEDY}") from error
            raise
        if self.previews and abs(frame.time - self._previewed_at) >= _PREVIEW_SECONDS:
            self._previewed_at = frame.time
            self._send(preview_message(self._stream.preview(), picture, frame.time))
        if recording := self._recording:
            seen = self._stream.preview()
            self._advance(lambda: recording.recorder.push(frame, seen, box_of(seen.face, picture)))

    def press(self) -> None:
        self._require_push_to_talk()
        self._stream.press()

    def release(self) -> None:
        self._require_push_to_talk()
        self._report(updates := self._stream.release())
        if not any(update.final for update in updates):  # every hold gives one
            raise VideoError("there is no press to release. Send press first.")

    def end(self) -> None:
        """Reads what is open. The face stays tracked, and the next frame may have any time."""
        self._report(self._stream.close())
        if recording := self._recording:
            self._advance(recording.recorder.finish)

    def follow_other_face(self) -> None:
        """A new tracker starts on pictures in which the present face is painted over."""
        seen: Preview = self._stream.preview()
        if seen.face is None or seen.other_face is None:
            raise VideoError("there is no second face in view.")
        self.cancel()
        self._stream, self._mask, self._masked_frames = _new_stream(), seen.face, _MASKED_FRAMES
        self._resume()

    def record(self, text: str, hands_free: bool, save: Callable[[RecordedTake], None]) -> None:
        self._discard_speech()
        recorder = SpeechRecorder(self._stream, hands_free) if text else TalkRecorder(self._stream)
        self._recording = _Recording(recorder, text, save)

    def stop(self) -> None:
        if recording := self._recording:
            self._advance(recording.recorder.stop)

    def cancel(self) -> None:
        if self._recording:
            self._recording = None
            self._discard_speech()
            self._resume()

    def _advance(self, step: Callable[[], RecordedTake | None]) -> None:
        recording = self._recording
        assert recording is not None
        recorder = recording.recorder
        try:
            if take := step():
                recording.save(take)
            news: Json = (
                {"phase": "saved"}
                if take
                else {"phase": recorder.phase, "seconds_left": recorder.seconds_left}
            )
        except VsrError as error:
            news = {"phase": "refused", "message": str(error)}
        if news["phase"] in ("saved", "refused"):
            self.cancel()
        if news != recording.announced:
            recording.announced = news
            self._send({"kind": "take", "text": recording.text, **news})

    def _resume(self) -> None:
        if self._recording:
            return
        if (reading := self._reading) is None:
            self._stream.record(push_to_talk=True)  # with no press, so that it keeps no speech
        else:
            self._report(
                self._stream.switch(
                    reading.reader, partials=reading.partials, push_to_talk=reading.push_to_talk
                )
            )

    def _discard_speech(self) -> None:
        """Half a phrase can look like a whole other one, so what is open is never read."""
        self._stream.close()
        self._stream.segments()

    def _require_push_to_talk(self) -> None:
        if self._recording or not (self._reading and self._reading.push_to_talk):
            raise VideoError("this camera is not reading by push-to-talk. Set the option push_to_talk.")

    def _report(self, updates: list[Update]) -> None:
        for update in updates:
            self._on_update(update)


def _new_stream() -> Stream:
    return Stream(options=FrameOptions(color="rgb"))
