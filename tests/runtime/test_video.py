import wave
from fractions import Fraction
from itertools import accumulate, repeat

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import CLIP, write_video
from vsr_runtime.vision.timestamps import resample
from vsr_runtime.vision.video import read_video
from vsr_sdk import VideoError, extract_lips


def close(a, b):
    return np.shape(a) == np.shape(b) and np.abs(np.float32(a) - b).mean() < 3


@given(st.lists(st.floats(0.002, 0.1), min_size=1, max_size=60), st.floats(-100, 4000))
def test_each_tick_gets_the_nearest_frame(gaps, origin):
    times = [0, *accumulate(gaps)]
    picked = list(resample((origin + time, time) for time in times))
    assert times[-1] - 0.001 <= len(picked) / 25 <= times[-1] + 0.121
    for tick, time in enumerate(picked):
        assert abs(time - tick / 25) <= min(abs(other - tick / 25) for other in times) + 0.001


def test_a_clock_that_starts_again_loses_no_frames():
    assert list(resample((index % 20 / 25, index) for index in range(40))) == list(range(40))


def test_a_50_fps_file_is_resampled_by_its_timestamps(tmp_path, frames):
    path = write_video(tmp_path / "fast.mp4", np.repeat(frames[:20], 2, axis=0), fps=50)
    assert close(list(read_video(path)), frames[:20])


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotation_held_as_metadata_is_applied(tmp_path, frames, turns):
    stored = np.rot90(frames[:3, :200], -turns, axes=(1, 2))
    path = write_video(tmp_path / "turned.mov", stored, rotation=90 * turns)
    assert close(list(read_video(path)), frames[:3, :200])


def test_pixel_aspect_is_applied(tmp_path, frames):
    squeezed = [cv2.resize(frame, None, fx=0.5, fy=1, interpolation=cv2.INTER_AREA) for frame in frames[:3]]
    assert close(list(read_video(write_video(tmp_path / "a.mp4", squeezed, aspect=Fraction(2)))), frames[:3])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"just text", "not a video"), (CLIP.read_bytes()[:3000], "cut short")],
    ids=["empty", "text", "no index"],
)
def test_a_broken_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "broken.mp4").write_bytes(content)
    with pytest.raises(VideoError, match=f"broken.mp4: .*{cause}"):
        extract_lips(tmp_path / "broken.mp4")


@pytest.mark.parametrize(("name", "options"), [("a.mkv", None), ("a.mp4", {"movflags": "faststart"})])
def test_half_a_download_is_not_read_as_a_whole_clip(tmp_path, frames, name, options):
    path = write_video(tmp_path / name, frames, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(VideoError, match=r"cut short|damaged"):
        list(read_video(path))


def test_sound_alone_is_named(tmp_path):
    with wave.open(str(tmp_path / "sound.wav"), "w") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(8000))
    with pytest.raises(VideoError, match="only audio"):
        extract_lips(tmp_path / "sound.wav")


def test_a_playlist_is_not_followed_to_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.mp4").write_bytes(CLIP.read_bytes())
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(VideoError):
        extract_lips("list.mp4")


def test_a_long_file_is_refused_before_its_first_frame(tmp_path):
    path = write_video(tmp_path / "long.mp4", np.zeros((70, 32, 32, 3), np.uint8), fps=1)
    with pytest.raises(VideoError, match="limit of 60 s"):
        next(read_video(path))


def test_endless_frames_are_refused_as_one_clip_and_too_many_at_once(reader):
    black = np.zeros((32, 32), np.uint8)
    with pytest.raises(VideoError, match="limit of 60 s"):
        reader.log_probs(repeat(black))
    with pytest.raises(VideoError, match="limit of 4 hours"):
        reader.read([black, *[None] * 15_000], fps=1)


def test_fps_overrides_a_wrong_header(tmp_path, frames):
    path = write_video(tmp_path / "hurried.mp4", frames[:30], fps=60)
    assert close(list(read_video(path, fps=25)), frames[:30])
    assert close(list(read_video(path, span=(0.4, 0.8), fps=25)), frames[10:20])


@pytest.mark.parametrize("marked", [True, False])
def test_a_thumbnail_in_front_of_the_video_is_passed_over(tmp_path, frames, marked):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        cover = container.add_stream("mjpeg", 25, width=288, height=288, pix_fmt="yuvj420p")
        video = container.add_stream("libx264", 25, {"crf": "14"}, width=288, height=288)
        if marked:
            video.disposition = av.stream.Disposition.default.value
        for stream, pictures in ((cover, frames[:1] // 2), (video, frames[:10])):
            for picture in pictures:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
            container.mux(stream.encode())
    assert close(list(read_video(tmp_path / "a.mkv")), frames[:10])


def test_metadata_that_is_not_utf_8_does_not_stop_a_video(tmp_path, frames):
    path = tmp_path / "a.mkv"
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "cafe au lait"
        video = container.add_stream("libx264", 25, {"crf": "14"}, width=288, height=288)
        for picture in frames[:10]:
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(video.encode())
    path.write_bytes(path.read_bytes().replace(b"cafe au lait", "café au lait".encode("latin-1")))
    assert close(list(read_video(path)), frames[:10])
