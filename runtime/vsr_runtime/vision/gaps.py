"""What to do where the mouth cannot be seen: bridge the gap, drop it, or name it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from vsr_runtime.arrays import Pixels
from vsr_runtime.errors import NoFaceError, UnreadableMouthError, VideoError, VsrError
from vsr_runtime.limits import FPS
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_runtime.vision.lip_crop import MouthFrame
from vsr_runtime.vision.mouth_check import Problem
from vsr_runtime.vision.stillness import is_still, lip_movement

LONGEST_BRIDGE_FRAMES = 8
MOST_BRIDGED_IN_A_SECOND = 12
# Any longer, and a whole utterance could hide in it.
_LONGEST_DROP_FRAMES = 25
_WARM_UP_FRAMES = 15
_REST_FRAMES = 6
_RESTING_BELOW = 0.06
_FACELESS = (Problem.NO_FACE, Problem.NO_LIGHT)
_ERRORS = dict.fromkeys(_FACELESS, NoFaceError) | {Problem.NO_FRAMES: VideoError}


def require_face(mouth_frames: Sequence[MouthFrame]) -> None:
    if not any(mouth_frame.mouth for mouth_frame in mouth_frames):
        if 2 * sum(mouth_frame.problem is Problem.NO_LIGHT for mouth_frame in mouth_frames) > len(
            mouth_frames
        ):
            raise NoFaceError("no face was found: the picture is too dark. Add light from the front.")
        raise NoFaceError("no face was found. Show the whole face, well lit and turned to the camera.")


def bridge_gaps(mouth_frames: Sequence[MouthFrame], spec: CropSpec) -> LipClip:
    """Fill short gaps from the nearest good frame. Drop one at an end only where no speech runs into it."""
    require_face(mouth_frames)
    mouths, problems = (
        [mouth_frame.mouth for mouth_frame in mouth_frames],
        [mouth_frame.problem for mouth_frame in mouth_frames],
    )
    good = {index: mouth for index, mouth in enumerate(mouths) if mouth and problems[index] is None}
    if 3 * len(good) < sum(mouth is not None for mouth in mouths):
        raise error_of([problem for problem in problems if problem not in _FACELESS], "")
    indices = np.array(list(good))
    picks = np.interp(range(len(mouths)), indices, range(len(good))).round().astype(int)
    nearest = [good[index] for index in indices[picks]]
    crops = np.stack([mouth.pixels for mouth in nearest])
    first, last, dropped = 0, len(mouths), None
    for start, end in _long_gaps(problems):
        droppable = end - start <= _LONGEST_DROP_FRAMES
        warming_up = end <= _WARM_UP_FRAMES and 2 * sum(one in _FACELESS for one in problems[:end]) > end
        if start == 0 and (warming_up or (droppable and _rests(crops[end : end + _REST_FRAMES]))):
            first = end
        elif end == len(mouths) and droppable and _rests(crops[max(start - _REST_FRAMES, 0) : start]):
            last = start
        else:
            raise _error_between(problems, start, end)
        dropped = dropped if warming_up else (start, end)
    bridged = np.convolve([problem is not None for problem in problems[first:last]], np.ones(FPS))
    if bridged.max() > MOST_BRIDGED_IN_A_SECOND:
        end = first + int(bridged.argmax()) + 1
        raise _error_between(problems, max(end - FPS, first), min(end, last))
    lips = np.stack([mouth.lips for mouth in nearest])
    clip = LipClip(crops[first:last], spec, first / FPS, lips[first:last])
    if dropped and is_still(clip):  # whatever was said, it was said in the gap
        raise _error_between(problems, *dropped)
    return clip


def _long_gaps(problems: Sequence[Problem | None]) -> Iterator[tuple[int, int]]:
    for is_gap, run in groupby(range(len(problems)), key=lambda index: problems[index] is not None):
        frames = list(run)
        if is_gap and len(frames) > LONGEST_BRIDGE_FRAMES:
            yield frames[0], frames[-1] + 1


def _rests(crops: Pixels) -> bool:
    return len(crops) == _REST_FRAMES and lip_movement(crops) < _RESTING_BELOW


def _error_between(problems: Sequence[Problem | None], start: int, end: int) -> VsrError:
    return error_of(problems[start:end], f" from {start / FPS:.1f} s to {end / FPS:.1f} s")


def error_of(problems: Sequence[Problem | None], when: str) -> VsrError:
    problem = Counter(problem for problem in problems if problem is not None).most_common(1)[0][0]
    cause, remedy = problem.value
    return _ERRORS.get(problem, UnreadableMouthError)(f"{cause}{when}. {remedy}")
