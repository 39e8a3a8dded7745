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
from vsr_sdk.recording.clip_folder import Take
from vsr_sdk.recording.script import TALK

# A couple of words can be said with hardly a movement, so only the others count.
_LEAST_SECONDS_A_WORD, _UNSEEN_WORDS = 0.17, 2
_LEAST_TALK_SECONDS = 3.0
_MOST_PACE_RATIO = 2.5


def least_seconds(text: str) -> float:
    return _LEAST_SECONDS_A_WORD * (len(spoken_words(text)) - _UNSEEN_WORDS)


class TakeCheck:
    """Crops each file once, and remembers the crops or what was wrong."""

    def __init__(self, spec: CropSpec) -> None:
        self._spec = spec
        self._known: dict[tuple[str, tuple[int, int]], LipClip | str] = {}

    def problem(self, take: Take) -> str | None:
        """None also for a take that has not been looked at yet."""
        known = self._known.get(_key(take))
        return known if isinstance(known, str) else None

    def lips(self, take: Take) -> LipClip | None:
        if _key(take) not in self._known:
            try:
                self.remember(take, self._cropped(take.path, take.text == TALK))
            except VsrError as error:
                self._known[_key(take)] = str(error)
        known = self._known[_key(take)]
        return None if isinstance(known, str) else known

    def remember(self, take: Take, lips: LipClip) -> None:
        self._known[_key(take)] = lips

    def accept(self, video: Path, text: str, earlier: Sequence[Take]) -> LipClip:
        """Raises unless this new take is as long as its words need, and like the text's earlier takes."""
        lips = self._cropped(video, text == TALK)
        moving = _moving_seconds(lips)
        if text == TALK:
            if moving < _LEAST_TALK_SECONDS:
                raise VideoError(
                    f"the lips moved for only {moving:.1f} s. The talk is optional, and needs half a minute."
                )
            return lips
        start, end = checked_speech(lips).moved
        if end - start < least_seconds(text):
            raise VideoError(
                f"the lips moved for only {end - start:.1f} s. Say all of it, at your usual pace."
            )
        usual = sorted(_moving_seconds(one) for one in map(self.lips, earlier) if one is not None)
        # A lone earlier take may itself be the odd one.
        if len(usual) > 1 and not usual[0] / _MOST_PACE_RATIO <= moving <= usual[-1] * _MOST_PACE_RATIO:
            raise VideoError(
                f"the lips moved for {moving:.1f} s, and in your other takes for {usual[0]:.1f} to "
                f"{usual[-1]:.1f} s. Say it once, as before, or delete those takes."
            )
        return lips

    def _cropped(self, video: Path, is_talk: bool) -> LipClip:
        try:
            lips = extract_lips(video, self._spec)
            if not is_talk:
                checked_speech(lips)
        except VsrError as error:
            raise type(error)(LeftOut.because(video, error).reason) from error
        return lips


def _key(take: Take) -> tuple[str, tuple[int, int]]:
    return take.name, take.version


def _moving_seconds(lips: LipClip) -> float:
    """Without the hesitations."""
    return sum(moving_frames(lips.crops)) / FPS
