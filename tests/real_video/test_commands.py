"""What real people and real cameras do must not become a command."""

import shutil

import cv2
import numpy as np
import pytest
from pydantic import TypeAdapter

from helpers import ROOT, SHARED, needs_real_video
from vsr_calibration import staging
from vsr_calibration.engine_confidence import store_calibrations
from vsr_runtime import extras
from vsr_runtime.evaluation.folder import count_false_commands, evaluate
from vsr_runtime.formats.calibration import Calibrations
from vsr_runtime.formats.manifest import find_engine
from vsr_runtime.text.labels import read_labels
from vsr_runtime.vision.video import read_video
from vsr_sdk import Recognizer, enroll, extract_lips

pytestmark = needs_real_video
SEEN, PERSON = SHARED / "grid/seen", SHARED / "commands/j5"


@pytest.fixture(scope="module")
def without(tmp_path_factory):
    """The default engine, with its verifier fitted without these people."""
    stored = (ROOT / "tests/support/left_out_weights.json").read_bytes()
    engines = {}
    for people, weights in TypeAdapter(dict[str, Calibrations]).validate_json(stored).items():
        engines[people] = shutil.copytree(find_engine(None), tmp_path_factory.mktemp("left-out") / "engine")
        store_calibrations(engines[people], weights)
    return engines


@pytest.fixture(scope="module")
def reader(without):
    return Recognizer(without["s1"])


@pytest.fixture(scope="module")
def sentences(reader):
    """Clips that are read right, each with the frames at which its words start and its last one ends."""
    found = []
    for label in read_labels(SEEN)[0][::5]:
        words = reader.read(lips := extract_lips(label.path)).words
        if tuple(word.word for word in words) == label.words:
            found.append(
                (label, lips, [round(25 * time) for time in (*(one.start for one in words), words[-1].end)])
            )
    assert len(found) >= 6
    return found


def test_ordinary_talk_gives_hardly_any_command(without):
    assert (
        count_false_commands({"": Recognizer(without["talk and s4"])}, SHARED / "talk/t1")[""].per_clip
        <= 0.03
    )


def test_a_last_word_that_was_not_said_is_hardly_ever_invented(reader, sentences):
    """Lips that stay rounded after "two" can pass for "soon"."""
    assert (
        sum(bool(reader.read(staging.part_of(lips, 0, bounds[5])).text) for _, lips, bounds in sentences) <= 1
    )


def test_a_sentence_with_a_lost_word_or_a_false_start_gives_no_other_command(reader, sentences):
    for (label, lips, bounds), (_, other, starts) in zip(
        sentences, sentences[3:] + sentences[:3], strict=True
    ):
        assert reader.read(staging.with_gap(lips, bounds[4], 8)).text == ""
        restarted = staging.joined(other.between(0, starts[2]), lips.between(bounds[0], len(lips)))
        assert reader.read(restarted).text in ("", label.text)


def test_a_list_rejects_a_sentence_that_differs_in_one_word_as_a_grammar_does(reader, sentences):
    for label, lips, _ in sentences:
        wrong = " ".join([label.words[0], "red" if label.words[1] == "blue" else "blue", *label.words[2:]])
        assert reader.with_options(phrases=[label.text]).read(lips).text == label.text
        assert reader.with_options(phrases=[wrong]).read(lips) == reader.with_options(grammar=wrong).read(
            lips
        )
        assert reader.with_options(phrases=[wrong]).read(lips).text == ""


def test_unbroken_speech_longer_than_a_span_is_read_sentence_by_sentence(reader, sentences):
    spoken = [lips.between(bounds[0], bounds[-1]) for _, lips, bounds in sentences * 3]
    assert sum(map(len, spoken)) > 16 * 25
    read = [one.words for one in reader.read(staging.joined(*spoken)).utterances if one.text]
    assert [words[1].word for words in read] == [label.words[1] for label, *_ in sentences * 3]


@pytest.mark.parametrize("cover", ["mask", "hand"])
def test_a_covered_mouth_gives_no_command(reader, sentences, cover):
    for label, *_ in sentences[:3]:
        frames = np.stack(list(read_video(label.path)))
        for tick, frame in enumerate(frames):
            sway = round(4 * np.sin(tick / 3))
            frame[195 + sway : 250, 115:205] = (150, 190, 220) if cover == "mask" else (205, 160, 130)
            for row in range(203 + sway, 250, 12 if cover == "hand" else 7):
                cv2.line(frame, (115, row), (205, row), (110, 90, 80), 1)
        assert not any(update.text for update in reader.stream(frames, partials=False))


def test_a_persons_own_commands_are_learned_without_torch_and_their_other_speech_is_rejected(
    tmp_path, monkeypatch, without
):
    monkeypatch.setattr(extras, "has", lambda *_: False)
    readers = {"own": Recognizer(without["j5"], enroll(PERSON / "enroll", tmp_path / "own.npz").path)}
    result = evaluate(readers, PERSON / "test")
    assert all(
        one.text in ("", clip.text) for one, clip in zip(result.transcripts["own"], result.clips, strict=True)
    )
    assert (
        result.miss_rate("own") < 0.25 and not count_false_commands(readers, PERSON / "other")["own"].commands
    )


def test_enrolment_on_a_stranger_reads_new_clips_better_and_still_rejects_talk(tmp_path, without):
    pytest.importorskip("torch", reason="tuning needs the train extra")
    reader = Recognizer(engine := without["talk and s4"])
    report = enroll(SHARED / "grid/s4/enroll", tmp_path / "s4.npz", engine=engine)
    readers = {"base": reader, "own": reader.with_prompt(report.path)}
    scores = evaluate(readers, SHARED / "grid/s4/test").scores
    assert report.size < 500_000 and not report.left_out
    assert scores["own"].wer.rate < 0.6 * scores["base"].wer.rate
    assert count_false_commands({"own": readers["own"]}, SHARED / "talk")["own"].per_clip < 0.05
