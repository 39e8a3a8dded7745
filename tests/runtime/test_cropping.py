import cv2
import numpy as np
import pytest

from vsr_runtime.vision.frames import FrameOptions
from vsr_sdk import CropSpec, LipClip, NoFaceError, UnreadableMouthError, VideoError, extract_lips

PART = slice(20, 44)


def difference(clip, lips):
    return np.abs(np.float32(clip.crops) - lips.crops[PART]).mean()


def test_the_mouth_is_in_the_middle_of_a_grey_96x96_crop(lips):
    assert lips.crops.shape == (75, 96, 96)
    assert np.abs(lips.lips.mean(axis=(0, 1)) - 48).max() < 0.5


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_face_on_its_side_or_upside_down_is_set_upright(frames, lips, turns):
    assert difference(extract_lips(np.rot90(frames[PART], turns, axes=(1, 2))), lips) < 3


def test_bgr_frames_need_no_option(frames, lips):
    assert difference(extract_lips(frames[PART, :, :, ::-1]), lips) < 1.5


def test_a_distant_face_is_found(frames, lips):
    wide = np.pad(frames[PART], [(0, 0), (900, 252), (1900, 372), (0, 0)], constant_values=120)
    assert difference(extract_lips(wide), lips) < 3


def test_a_large_face_is_shrunk_without_aliasing(frames):
    large = np.stack([cv2.resize(frame, None, fx=4, fy=4) for frame in frames[20:24]]).astype(np.int16)
    striped = (large + 25 * (-1) ** np.arange(large.shape[2])[:, None]).clip(0, 255)
    plain, fine = (extract_lips(np.uint8(video)).crops for video in (large, striped))
    assert np.abs(np.float32(plain) - fine).mean() < 2


@pytest.mark.parametrize("order", [1, -1])
def test_the_larger_of_two_faces_is_followed(frames, lips, order):
    other = np.pad(cv2.resize(frames[0] // 2, (190, 190)), [(49, 49), (0, 0), (0, 0)], "edge")
    assert difference(extract_lips([np.hstack([other, frame][::order]) for frame in frames[PART]]), lips) < 3


def test_the_tracker_stays_on_its_face_when_a_larger_one_arrives(frames, lips):
    other = cv2.resize(frames[0] // 2, (400, 400))
    video = [
        np.hstack([np.pad(f, [(56, 56), (0, 0), (0, 0)]), other * (i > 9)])
        for i, f in enumerate(frames[PART])
    ]
    assert difference(extract_lips(video), lips) < 3


def test_a_bystander_does_not_win_by_being_alone_in_the_first_frame(frames, lips):
    other = np.pad(cv2.resize(frames[0] // 2, (170, 170)), [(59, 59), (0, 0), (0, 0)], "edge")
    clip = extract_lips([np.hstack([other, frame * (i > 0)]) for i, frame in enumerate(frames[PART])])
    assert np.abs(np.float32(clip.crops) - lips.crops[PART]).mean(axis=(1, 2)).max() < 9


def test_the_only_face_is_found_again_after_the_camera_is_bumped(frames, lips):
    video = [
        np.pad(f, [(0, 0), (0, 250) if i < 12 else (250, 0), (0, 0)]) for i, f in enumerate(frames[PART])
    ]
    assert difference(extract_lips(video), lips) < 3


@pytest.mark.parametrize(
    "seen",
    [np.r_[[0] * 10, [-1] * 60], np.r_[[0] * 20, [-1] * 20], np.r_[20:30, [-1] * 7, 37, [-1] * 7, 45:55]],
)
def test_gaps_that_could_hide_speech_are_never_passed_over(frames, seen):
    with pytest.raises(NoFaceError, match="lost from"):
        extract_lips(frames[seen] * (seen >= 0)[:, None, None, None])


def test_a_hole_in_the_timestamps_is_named(reader, frames):
    kept = np.r_[10:30, 50:70]
    with pytest.raises(VideoError, match=r"frames are missing from 0\.8 s"):
        reader.read(frames[kept], timestamps=kept / 25)


def test_a_region_picks_the_face(frames, lips):
    video = [np.hstack([frames[0] // 2, frame]) for frame in frames[PART]]
    assert difference(extract_lips(video, options=FrameOptions(region=(288, 0, 288, 288))), lips) < 1.5


def test_a_short_gap_is_bridged_and_a_long_one_is_named(frames, lips):
    video = frames.copy()
    video[30:34] = 0
    assert np.abs(np.float32(extract_lips(video).crops) - lips.crops).mean() < 2
    video[30:45] = 0
    with pytest.raises(NoFaceError, match=r"lost from 1\.2 s to 1\.8 s"):
        extract_lips(video)


def test_word_times_count_from_the_videos_start_when_the_camera_warms_up(frames):
    clip = extract_lips(np.concatenate([np.zeros_like(frames[:12]), frames[:20]]))
    assert (clip.start, len(clip)) == (0.48, 20)


def cover(frames):
    frames[:, 160:205, 100:190] = (120, 170, 200)
    return frames


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (cover, "covered"),
        (lambda frames: frames[:, :172], "out of frame"),
        (lambda frames: frames // 16, "dark"),
    ],
)
def test_an_unreadable_mouth_is_named_and_never_decoded(reader, frames, spoil, cause):
    with pytest.raises((UnreadableMouthError, NoFaceError), match=cause):
        reader.read(spoil(frames[PART].copy()))


def test_a_still_face_says_nothing(reader, frames):
    noise = np.random.default_rng(0).normal(0, 3, (40, *frames[0].shape))
    assert reader.read(np.uint8((frames[30] + noise).clip(0, 255))).text == ""
    assert reader.read(frames[30:31]).words == ()


def test_another_crop_spec_covers_the_same_width_of_face_in_colour(frames, lips):
    wide = extract_lips(frames[PART], CropSpec(64, 128, "rgb"))
    grey = [cv2.resize(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), (96, 48)) for crop in wide.crops]
    assert np.abs(np.float32(grey) - lips.crops[PART, 24:72]).mean() < 3
    assert wide.crops[..., 0].mean() > wide.crops[..., 2].mean() + 30


def test_a_clip_of_another_spec_is_refused(reader):
    with pytest.raises(VideoError, match="112x112"):
        reader.read(LipClip(np.zeros((9, 112, 112), np.uint8), CropSpec(112, 112)))
