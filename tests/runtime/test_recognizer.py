import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from helpers import CLIP, FIXTURES, SAID
from vsr_runtime.formats.manifest import find_engine
from vsr_runtime.inference.backends import onnx_cuda
from vsr_sdk import (
    BackendError,
    EngineError,
    GrammarError,
    LipClip,
    NoFaceError,
    PromptError,
    Recognizer,
    VideoError,
)

PROMPT = FIXTURES / "v2/grid-tiny-2.npz"


def test_a_clip_is_read_with_word_times_inside_it(reader):
    result = reader.with_prompt(PROMPT).read(CLIP)
    assert str(result) == SAID == " ".join(word.word for word in result.words)
    times = [time for word in result.words for time in (word.start, word.end)]
    assert times == sorted(times) and 0.2 < times[0] < times[-1] < 2.8


def test_a_path_an_array_a_generator_and_a_lip_clip_read_alike(reader, frames, lips):
    def camera():
        buffer = np.empty_like(frames[0])
        for frame in frames:
            buffer[:] = frame
            yield buffer

    assert {reader.read(source) for source in (str(CLIP), frames, camera(), lips)} == {reader.read(CLIP)}


def test_fps_and_timestamps_set_the_pace(reader, frames, lips):
    doubled = np.repeat(frames, 2, axis=0)
    assert reader.read(doubled, fps=50) == reader.read(lips)
    assert reader.read(doubled, timestamps=100 + np.arange(150) / 50) == reader.read(lips)


def test_the_documented_defaults_may_be_spelled_out_for_a_file(reader, lips):
    assert reader.read(CLIP, fps=25, color="rgb") == reader.read(lips)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r, f: r.read([]), "no frames"),
        (lambda r, f: r.read(f / 255), "uint8"),
        (lambda r, f: r.read(f[0]), r"\(T, H, W, 3\)"),
        (lambda r, f: r.read(None), "not NoneType"),
        (lambda r, f: r.read(f, fps=0), "fps must"),
        (lambda r, f: r.read(f, color="hsv"), "color must"),
        (lambda r, f: r.read(f, timestamps=[0, 40, 80]), "not ms"),
        (lambda r, f: r.read(f, timestamps=[0, 0.04]), "fewer timestamps"),
        (lambda r, f: r.read(f, region=(900, 900, 10, 10)), "almost nothing"),
        (lambda r, f: r.read(LipClip(f)), r"\(T, 96, 96\)"),
    ],
)
def test_bad_frames_are_explained(reader, frames, call, message):
    with pytest.raises(VideoError, match=message):
        call(reader, frames[:3])


def test_the_callers_phrases_grammar_or_free_decoding_beat_the_default(lips):
    phrases = ["Place green at Y, 3. Again!", "bin blue in a one soon"]
    assert Recognizer(phrases=phrases, reject=False).read(lips).text == phrases[0]
    assert Recognizer(grammar="(place|set) (white|green)", reject=False).read(lips).text == "place green"
    assert Recognizer(prompt=PROMPT, free=True).read(lips).text.endswith("again")
    assert Recognizer(free=True).read(LipClip(lips.crops[:33])).text.count(" ") < 4


@pytest.mark.parametrize(
    "allowed", [{"phrases": ["bin blue", "Lights on"]}, {"grammar": "bin blue\nlights (on|off)"}]
)
def test_words_that_nobody_taught_the_backbone_are_an_error_when_reading_and_not_before(
    lips, frames, allowed
):
    reader = Recognizer(**allowed)
    for call in (lambda: reader.read(lips), lambda: reader.stream(frames), reader.start_stream, reader.check):
        with pytest.raises(GrammarError, match=r"cannot read 'lights', 'on'.*Record"):
            call()


def test_a_list_left_over_from_another_user_is_an_error(lips):
    alice = Recognizer(phrases=["call the nurse"]).with_prompt(FIXTURES / "v1/phrases.npz")
    assert alice.read(lips).text == "call the nurse"
    with pytest.raises(GrammarError, match="'call', 'the', 'nurse'"):
        alice.with_prompt(PROMPT).read(lips)


def test_options_change_on_a_running_engine_and_leave_the_first_reader_as_it_was(lips):
    first = Recognizer(prompt=PROMPT)
    menu = first.with_options(phrases=["PLACE GREEN AT Y 3 AGAIN"])
    assert menu._engine is first._engine and menu.read(lips).text == "PLACE GREEN AT Y 3 AGAIN"
    assert menu.with_options(sensitivity=0).read(lips).text == ""
    assert menu.with_options(free=False).read(lips).text == first.read(lips).text == SAID
    with pytest.raises(EngineError, match="from 0 to 1"):
        first.with_options(sensitivity=50)


def test_cropped_frames_read_as_their_lip_clip_does_and_are_never_cropped_again(lips):
    reader = Recognizer(prompt=PROMPT)
    assert reader.read(lips.crops, cropped=True) == reader.read(LipClip(lips.crops))
    assert reader.read(lips.crops.repeat(2, axis=1).repeat(2, axis=2), cropped=True).text == SAID
    assert [one.text for one in reader.stream(lips.crops, cropped=True) if one.final] == [SAID]
    with pytest.raises(NoFaceError, match="--cropped"):
        reader.read(lips.crops)


def test_a_prompt_gets_the_built_in_engine_that_it_was_made_for_unless_one_is_named(reader, lips):
    old = FIXTURES / "v1/grid-tiny-1.npz"
    expected = Recognizer("grid-tiny-1", old).log_probs(lips)
    assert all(
        np.array_equal(one.log_probs(lips), expected)
        for one in (Recognizer(prompt=old), reader.with_prompt(old))
    )
    assert np.array_equal(reader.with_prompt(old).with_prompt(None).log_probs(lips), reader.log_probs(lips))
    with pytest.raises(PromptError, match="made for the backbone grid-tiny-1"):
        Recognizer("grid-tiny-2").with_prompt(old)


def test_threads_that_share_readers_never_mix_users_up(reader, frames):
    reader = reader.with_options(reject=False)
    alice = reader.with_prompt(PROMPT.read_bytes())
    jobs = [(one, frames[start : start + 40]) for one in (reader, alice) for start in (10, 20)]
    alone = [one.read(video) for one, video in jobs]
    assert len(set(alone)) == 4
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda job: job[0].read(job[1]), jobs * 3)) == alone * 3


def test_dropping_the_prompt_gives_the_base_model_back(reader, lips):
    base = reader.log_probs(lips)
    assert base.shape == (75, len(reader.tokens))
    assert np.array_equal(reader.with_prompt(PROMPT).with_prompt(None).log_probs(lips), base)


@pytest.mark.skipif(onnx_cuda.is_installed(), reason="CUDA may start here")
def test_a_backend_that_cannot_start_is_an_error():
    with pytest.raises(BackendError, match="cannot start"):
        Recognizer(backend="cuda")


def test_a_missing_damaged_or_newer_engine_is_refused(tmp_path):
    with pytest.raises(EngineError, match=r"no engine here.*grid-tiny-1"):
        Recognizer(tmp_path)
    engine = shutil.copytree(find_engine(None), tmp_path / "engine")
    (engine / "model.onnx").write_bytes((engine / "model.onnx").read_bytes()[:1000])
    with pytest.raises(EngineError, match="truncated"):
        Recognizer(engine)
    (engine / "manifest.json").write_text(json.dumps({"format": "vsr-engine", "version": 99}))
    with pytest.raises(EngineError, match="version 99"):
        Recognizer(engine)
