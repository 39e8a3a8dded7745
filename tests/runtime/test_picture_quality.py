import cv2
import numpy as np
import pytest

from helpers import PROMPT, SAID
from vsr_runtime.streaming.recording import speech_of
from vsr_runtime.vision.movement import moving_frames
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


def test_repeats_are_found_under_heavy_sensor_noise(alice, frames):
    with pytest.raises(VideoError, match="about 5 new pictures a second"):
        alice.read(noisy(frames[np.arange(75) // 5 * 5], 5))


@pytest.mark.parametrize(("fps", "deviation"), [(10, 5), (15, 5), (25, 5), (25, 12)])
def test_heavy_sensor_noise_alone_costs_no_frames(frames, fps, deviation):
    shown = np.arange(75) * fps // 25 * 25 // fps
    assert len(extract_lips(noisy(frames[shown], deviation))) == 75


def test_a_camera_too_slow_to_read_says_so_once_and_records_nothing(frames):
    stream, events, seen = recorded(frames[::5], fps=5)
    assert [one.kind for one in events] == ["frames missing"] and "about 5 new pictures" in seen.problem
    assert stream.close() == [] == stream.segments()


def test_bands_from_a_flickering_lamp_are_removed(frames, lips):
    bands = 1 - 0.15 * (1 + np.sin(np.arange(288) / 8 + 2.1 * np.arange(40)[:, None], dtype=np.float32))
    clip = extract_lips(np.uint8(frames[:40] * bands[..., None, None]))
    assert np.abs(clip.crops - 0.85 * lips.crops[:40]).mean() < 4  # the bands alone make it 15


@pytest.mark.parametrize("depth", [0.1, 0.25])
def test_bands_that_roll_too_slowly_to_be_removed_are_named(alice, frames, depth):
    bands = 1 - depth + depth * np.sin(np.arange(288) / 16 + 0.4 * np.arange(75)[:, None], dtype=np.float32)
    with pytest.raises(UnreadableMouthError, match="rolling bands"):
        alice.read(np.uint8(frames * bands[..., None, None]))


def test_a_change_of_exposure_is_not_taken_for_bands(frames):
    fading = 0.97 ** np.arange(40, dtype=np.float32)
    assert len(extract_lips(np.uint8(frames[:40] * fading[:, None, None, None]))) == 40


def pulsed(frames, divisor):
    """Two frames dim and two lit."""
    return [frame // divisor if tick % 4 > 1 else frame for tick, frame in enumerate(frames)]


def test_shallow_pulses_of_two_frames_are_evened_out(frames):
    light = extract_lips(pulsed(frames[:40], 2)).crops[6:-6].mean((1, 2))
    assert light.min() > 0.9 * light.max()


@pytest.mark.parametrize("divisor", [8, 30], ids=["the face still shows", "black"])
def test_deep_pulses_that_take_half_of_the_frames_in_pairs_are_named_once(alice, frames, divisor):
    with pytest.raises(UnreadableMouthError, match="the light pulses"):
        alice.read(pulsed(frames, divisor))
    _, events, seen = recorded(pulsed(frames, divisor))
    assert len(events) == 1 and "the light pulses" in seen.problem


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


def test_light_from_the_side_does_not_hide_the_lips_movement(lips):
    gain = 0.6 + 0.55 * np.tanh(np.linspace(-3, 3, 96))
    even, side_lit = (sum(moving_frames(np.uint8((lips.crops * one).clip(0, 255)))) for one in (1, gain))
    assert side_lit >= 0.9 * even
