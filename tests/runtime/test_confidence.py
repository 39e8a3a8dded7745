import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import CLIP, ENROLL, FIXTURES, SAID, cli, labelled_folder, rows_of
from vsr_calibration import engine_confidence
from vsr_calibration.confidence import fit_confidence
from vsr_runtime.decoding.transcript import Hypothesis
from vsr_runtime.evaluation.reliability import reliabilities, reliability, words_right
from vsr_runtime.formats.manifest import find_engine
from vsr_sdk import LipClip, Recognizer, Word

PROMPT = FIXTURES / "v1/grid-tiny-1.npz"


def guess_of(words, fit=-0.1):
    timed = tuple(Word(word, 0, 1, 0.99) for word in words)
    return Hypothesis(
        " ".join(words), 0.99, timed, fits=(fit,) * len(words), entropies=(0.1,) * len(words), clip_entropy=1
    )


def test_lips_that_match_no_phrase_give_no_text_but_a_reason_and_the_alternatives(lips):
    phrases = ["bin blue in a one soon", "lights off"]
    result = Recognizer(prompt=PROMPT, phrases=phrases).read(lips)
    assert (result.text, result.words, result.confidence, result.reason) == ("", (), 0, "no match")
    assert (
        result.alternatives[0].text == Recognizer(None, PROMPT, phrases=phrases, reject=False).read(lips).text
    )


def test_speech_played_backwards_or_to_and_fro_is_rejected_and_stillness_is_named(reader, lips):
    to_and_fro = np.abs(np.arange(75) % 12 - 6) + 20
    for order in (np.arange(75)[::-1], to_and_fro):
        assert reader.read(LipClip(lips.crops[order])).reason in ("no match", "no speech")
    assert reader.read(LipClip(lips.crops[[0] * 30])).reason == "still"
    assert reader.read(lips).reason is None


@given(st.lists(st.tuples(st.sampled_from([0.0, 0.15, 0.5, 0.85, 1.0]), st.booleans()), min_size=1))
def test_ece_and_auroc_follow_their_definitions(pairs):
    measured = reliability(*zip(*pairs, strict=True))
    gaps = [abs(sum(sure - right for sure, right in pairs if sure == level)) for level in dict(pairs)]
    duels = [np.sign(a - b) / 2 + 0.5 for a, right in pairs if right for b, other in pairs if not other]
    assert measured.ece == pytest.approx(sum(gaps) / len(pairs))
    assert measured.auroc == (pytest.approx(np.mean(duels)) if duels else None)


def test_a_missed_word_does_not_make_its_neighbours_wrong():
    assert words_right(guess_of(["b", "x", "d"]), ["a", "b", "c", "d"]) == [True, False, True]


def test_fitting_makes_overconfident_scores_into_probabilities():
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.05, 0.99, 1600)
    examples = [
        (guess_of(["a"], 1 - 1 / chance), ["a" if rng.random() < chance else "b"]) for chance in chances
    ]
    fitted = fit_confidence(examples[:800], None)
    hypotheses, truths = zip(*examples[800:], strict=True)
    before, after = (
        reliabilities(one, truths) for one in (hypotheses, list(map(fitted.applied_to, hypotheses)))
    )
    assert before["words"].ece > 0.4 and after["words"].auroc > 0.75
    assert after["words"].ece < 0.06 and after["sentences"].ece < 0.06


def test_an_engine_says_that_it_is_not_calibrated_until_it_is(tmp_path, lips, monkeypatch):
    engine = shutil.copytree(find_engine(None), tmp_path / "engine")
    manifest = json.loads((engine / "manifest.json").read_text())
    del manifest["confidence"]
    (engine / "manifest.json").write_text(json.dumps(manifest))
    before = Recognizer(engine).read(lips)
    assert not before.calibrated and "never calibrated" in cli("inspect", engine).stdout
    clips = labelled_folder(tmp_path / "clips", rows_of(ENROLL)[:5])
    assert "20 usable" in cli("calibrate", engine, "--video", clips, status=1).stderr
    assert "built in" in cli("calibrate", "grid-tiny-1", "--video", clips, status=1).stderr
    monkeypatch.setattr(engine_confidence, "FEWEST_CLIPS", 5)
    assert "ctc grammar" in cli("calibrate", engine, "--video", clips).stdout
    after = Recognizer(engine).read(lips)
    assert after.calibrated and after.text == before.text and after.confidence != before.confidence


def test_eval_counts_a_rejection_as_deletions_and_plots_reliability(tmp_path):
    clips = labelled_folder(tmp_path / "clips", [(CLIP.name, SAID)], CLIP.parent)
    (tmp_path / "phrases.txt").write_text("lights off")
    report = json.loads(
        cli("eval", "--video", clips, "--phrases", tmp_path / "phrases.txt", "--format", "json").stdout
    )
    assert (report["base"]["rejected"], report["base"]["wer"]["errors"]) == (1, 6)
    assert "words: ECE" in cli("eval", "--video", clips, "--plot", tmp_path / "plot.svg").stdout
    assert ElementTree.parse(tmp_path / "plot.svg").findall("{*}circle")
