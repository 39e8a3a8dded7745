"""Takes to samples, cut as the pipeline will cut the same speech."""

from vsr_runtime.errors import UnreadableMouthError, VideoError
from vsr_runtime.formats.takes import Sample
from vsr_runtime.inference.encoding import Encode
from vsr_runtime.limits import FPS, MAX_TAKE_SECONDS
from vsr_runtime.streaming.endpointer import Endpointing
from vsr_runtime.streaming.recording import spans_of, speech_of
from vsr_runtime.streaming.sampling import sample_of_speech
from vsr_runtime.streaming.speech import Speech
from vsr_runtime.vision.lip_clip import LipClip

_LONGEST_OTHER_SECONDS = 3.0
_STILL = "the mouth does not move. Record the clip again."


def checked_speech(take: LipClip) -> Speech:
    if len(take) > MAX_TAKE_SECONDS * FPS:
        raise VideoError(f"a take lasts up to {MAX_TAKE_SECONDS} s. Cut it into sentences.")
    if (speech := speech_of(take)) is None:
        raise UnreadableMouthError(_STILL)
    return speech


def sample_of_take(take: LipClip, encode: Encode, network: str) -> Sample:
    return sample_of_speech(checked_speech(take), encode, network)


def samples_of_others(clip: LipClip, encode: Encode, network: str) -> list[Sample]:
    """Talk may go on for long, and is cut into stretches as long as a command."""
    if not (spans := list(spans_of(clip, Endpointing(longest=_LONGEST_OTHER_SECONDS)))):
        raise UnreadableMouthError(_STILL)
    return [sample_of_speech(speech, encode, network) for speech in spans]
