"""Where in a clip somebody speaks."""

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.tokenizer import BLANK
from vsr_runtime.vision.lip_clip import LipClip
from vsr_runtime.vision.stillness import MOVEMENT_FRAMES, is_moving

# In frames. Within GRID's sentences, CTC stays silent for up to eight.
SHORT_PAUSE, LONG_PAUSE = 9, 18
# Beyond this, movement is breath and the closing of the lips, which only mislead.
MARGIN = 4
Run = tuple[int, int]


def speech_in(clip: LipClip, encoding: Encoding) -> np.ndarray:
    """The frames in which the network reads something. Lips also move to breathe and to close."""
    if len(encoding.log_probs) == len(clip):
        return spoken_frames(encoding.log_probs)
    # A word classifier has no blank, so movement must do.
    starts = range(0, len(clip) - MOVEMENT_FRAMES + 1, 2)
    return np.array(
        [at + MOVEMENT_FRAMES // 2 for at in starts if is_moving(clip.crops[: at + MOVEMENT_FRAMES])]
    )


def runs_of(frames: np.ndarray, pause: int) -> list[Run]:
    """Each run's first frame, and the frame after its last."""
    runs = np.split(frames, np.flatnonzero(np.diff(frames) > pause) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]


def spoken_frames(log_probs: Floats) -> np.ndarray:
    return np.flatnonzero(log_probs[:, BLANK] < np.log(0.5))


def span_of(speech: np.ndarray, frames: int) -> Run:
    if not len(speech):
        return 0, frames
    return max(int(speech[0]) - MARGIN, 0), min(int(speech[-1]) + 1 + MARGIN, frames)


def around(clip: LipClip, speech: np.ndarray) -> LipClip:
    return clip.between(*span_of(speech, len(clip)))
