"""Whether a take is usable, and could be its text said once."""

from collections.abc import Sequence
from pathlib import Path

from vsr_runtime.errors import VideoError, VsrError
from vsr_runtime.limits import FPS
from vsr_runtime.streaming.takes import checked_speech
from vsr_runtime.text.labels import LeftOut
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_runtime.vision.movement import moving_frames
from vsr_sdk.recording.clip_folder import TakeFile
from vsr_sdk.recording.script import TALK

# A couple of words can be said with hardly a movement, so only the others count.
_LEAST_SECONDS_A_WORD, _UNSEEN_WORDS = 0.17, 2
_LEAST_TALK_SECONDS = 3.0
_MOST_PACE_RATIO = 2.5


class TakeCheck:
    """Looks at each file once, and remembers for how long its lips move, or what is wrong with it."""

    def __init__(self, spec: CropSpec) -> None:
        self._spec = spec
        self._known: dict[tuple[str, tuple[int, int]], float | str] = {}

    def problem(self, take: TakeFile) -> str | None:
        """None also for a take that has not been looked at yet."""
        known = self._known.get((take.name, take.version))
        return known if isinstance(known, str) else None

    def moving_seconds(self, take: TakeFile) -> float | None:
        """None if it cannot be used."""
        if (key := (take.name, take.version)) not in self._known:
            try:
                self._known[key] = _moving_seconds(self._cropped(take.path, take.text == TALK))
            except VsrError as error:
                self._known[key] = str(error)
        known = self._known[key]
        return None if isinstance(known, str) else known

    def remember(self, take: TakeFile, moving_seconds: float) -> None:
        self._known[take.name, take.version] = moving_seconds

    def accept(self, video: Path, text: str, earlier: Sequence[TakeFile]) -> float:
        """Raises unless this new take is as long as its words need, and like the text's earlier takes."""
        lips = self._cropped(video, text == TALK)
        moving = _moving_seconds(lips)
        if text == TALK:
            if moving < _LEAST_TALK_SECONDS:
                raise VideoError(
                    f"the lips moved for only {moving:.1f} s. The talk is optional, and needs half a minute."
                )
            return moving
        require_whole(lips, text)
        usual = sorted(filter(None, map(self.moving_seconds, earlier)))
        # A lone earlier take may itself be the odd one.
        if len(usual) > 1 and not usual[0] / _MOST_PACE_RATIO <= moving <= usual[-1] * _MOST_PACE_RATIO:
            raise VideoError(
                f"the lips moved for {moving:.1f} s, and in your other takes for {usual[0]:.1f} to "
                f"{usual[-1]:.1f} s. Say it once, as before, or delete those takes."
            )
        return moving

    def _cropped(self, video: Path, is_talk: bool) -> LipClip:
        try:
            lips = extract_lips(video, self._spec)
            if not is_talk:
                checked_speech(lips)
        except VsrError as error:
            raise type(error)(LeftOut.because(video, error).reason) from error
        return lips


def require_whole(lips: LipClip, text: str) -> None:
    start, end = checked_speech(lips).moved
    if end - start < _LEAST_SECONDS_A_WORD * (len(spoken_words(text)) - _UNSEEN_WORDS):
        raise VideoError(f"the lips moved for only {end - start:.1f} s. Say all of it, at your usual pace.")


def _moving_seconds(lips: LipClip) -> float:
    """Without the hesitations."""
    return sum(moving_frames(lips.crops)) / FPS
