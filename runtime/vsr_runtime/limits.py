"""What the runtime accepts. docs/reading.md lists these for users."""

from vsr_runtime.errors import VideoError

FPS = 25
MAX_SECONDS = 60
MAX_VIDEO_SECONDS = 4 * 3600
MAX_FRAMES = MAX_SECONDS * FPS
MAX_PROMPT_TOKENS = 256
MAX_STEPS = MAX_FRAMES + MAX_PROMPT_TOKENS
MAX_SOURCE_FPS = 1000
MAX_PIXELS = 8192 * 4320
MAX_VIDEO_BYTES = 8 << 30
MAX_PROMPT_BYTES = 256 << 20
MAX_HEADER_BYTES = 8 << 20
MAX_TEXT_BYTES = 64 << 20
MAX_TABLE_BYTES = 1 << 30
MAX_PHRASES, MAX_PHRASE_CHARACTERS = 200, 500
MIN_TAKES, MAX_TAKES, MAX_TAKE_SECONDS = 5, 2000, 20


def too_long(max_seconds: float = MAX_SECONDS) -> VideoError:
    if max_seconds > MAX_SECONDS:
        return VideoError(f"the video is over the limit of {max_seconds / 3600:g} hours. Cut it into parts.")
    return VideoError(f"the clip is over the limit of {MAX_SECONDS} s. Cut it into one clip per sentence.")
