import cv2
import numpy as np
import pytest

from helpers import PROMPT, SAID
from vsr_runtime.streaming.recording import speech_of
from vsr_sdk import Recognizer, Stream, UnreadableMouthError, VideoError, extract_lips


@pytest.fixture(scope="module")
def alice():
    return Recognizer(prompt=PROMPT)


def noisy(frames, deviation):
    noise = np.random.default_rng(0).normal(0, deviation, (7, *frames[0].shape[:2], 1)).astype(np.float32)
    return [np.uint8((frame + noise[tick % 7]).clip(0, 255)) for tick, frame in enumerate(frames)]


def recorded(frames, fps=25):
    stream = Stream()
    stream.record()
    events = [one for tick, frame in enumerate(frames) for one in stream.push(frame, tick / fps)]
    return stream, events, stream.preview()


def test_a_repeated_rest_and_a_cut_cost_the_next_sentence_nothing(alice, frames):
    result = alice.read([*frames, *[frames[-1]] * 20, *np.roll(frames[10:], 8, axis=1)])
    assert (result.text, result.events) == (f"{SAID} {SAID}", ())


def test_repeats_that_are_no_exact_copies_name_the_true_frame_rate(alice, frames):
    with pytest.raises(VideoError, match="about 5 new pictures a second"):
        alice.read(noisy(frames[np.arange(75) // 5 * 5], 2))


def test_a_camera_too_slow_to_read_says_so_once_and_records_nothing(frames):
    stream, events, seen = recorded(frames[::5], fps=5)
    assert [one.kind for one in events] == ["frames missing"] and "about 5 new pictures" in seen.problem
    assert stream.close() == [] == stream.segments()


def test_bands_from_a_flickering_lamp_are_removed(frames, lips):
    bands = 1 - 0.15 * (1 + np.sin(np.arange(288) / 8 + 2.1 * np.arange(40)[:, None], dtype=np.float32))
    clip = extract_lips(np.uint8(frames[:40] * bands[..., None, None]))
    assert np.abs(clip.crops - 0.85 * lips.crops[:40]).mean() < 4  # the bands alone make it 15


def test_pulsed_light_is_read_through_or_named(alice, frames):
    def lit_every(count):
        return [frame // 30 if tick % count else frame for tick, frame in enumerate(frames)]

    result = alice.read(lit_every(2))
    assert (result.text, result.events) == (SAID, ())
    with pytest.raises(UnreadableMouthError, match="the light pulses"):
        alice.read(lit_every(3))


@pytest.mark.parametrize(
    "change",
    [
        lambda frames: [cv2.resize(frame[70:240, 59:229], (288, 288)) for frame in frames],
        lambda frames: noisy(frames // (5, 6, 9), 6),
        lambda frames: [cv2.line(frame.copy(), (20, 120), (150, 160), (230,) * 3, 7) for frame in frames],
    ],
    ids=["a closer shot", "dim light", "a tube"],
)
def test_one_person_is_never_taken_for_another(frames, change):
    _, events, seen = recorded([*frames[:20], *change(frames[20:50])])
    assert seen.face and "face changed" not in [one.kind for one in events]


def test_a_span_knows_its_pictures_quality_and_crops_alone_know_part_of_it(frames, lips):
    def quality(video, fps=25):
        stream, *_ = recorded(video, fps)
        stream.close()
        return stream.segments()[0].speech.picture

    plain, crops = quality(frames), speech_of(lips).picture
    poor = quality([cv2.resize(frame // 2, (144, 144)) for frame in frames[::2]], 12.5)
    assert plain.fps > poor.fps == pytest.approx(12.5, abs=1) and poor.sharpness < plain.sharpness
    assert (poor.mouth_width, poor.light) == pytest.approx((plain.mouth_width / 2, plain.light / 2), rel=0.1)
    assert (crops.fps, crops.mouth_width, crops.light) == (None, None, pytest.approx(plain.light, abs=0.01))
