import json
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctc_reference import LETTERS, spikes
from helpers import CLIP, ENROLL, PROMPT, SAID, TEST, cli, labelled_folder, rows_of
from phrase_fixtures import FIRST
from vsr_calibration import engine_confidence, phrase_examples
from vsr_calibration.regression import REAL_TALK, Example, fit_calibration
from vsr_runtime.decoding.decoder import decoder_for
from vsr_runtime.decoding.evidence import fit_of, word_features
from vsr_runtime.decoding.hypothesis import Hypothesis
from vsr_runtime.decoding.verifier import Verdict, Verifier, default_acceptance
from vsr_runtime.evaluation.reliability import reliabilities, reliability, words_right
from vsr_runtime.formats.manifest import find_engine, read_manifest
from vsr_runtime.streaming.recording import speech_of
from vsr_runtime.text.grammar import Grammar
from vsr_sdk import LipClip, Recognizer, Transcript, Word
from vsr_sdk.cli.commands.demo import DEMO_CLIPS

MODE = "ctc closed"


def hypothesis_of(words, loss=0.1, **evidence):
    count = len(words)
    features = word_features(words, [0.99] * count, np.full(count, loss), [0.1] * count, 1)
    timed = tuple(Word(word, 0, 1, 0.99) for word in words)
    return Hypothesis(MODE, " ".join(words), timed, 0.99, evidence=evidence, word_features=features)


def by_default_weights(said, rules=None, phrases=None):
    found, verifier = decoder_for("ctc", LETTERS, Grammar(rules, phrases)).decode(spikes(said)), Verifier({})
    return verifier.transcript(verifier.verdict([found]))


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("..Set.Blue.Five.Now..", None),
        ("..Set.Blue.Two..Now..", "no match"),
        ("..Set.Blue.Five......", "unfinished"),
        ("..Bin.Red.Set.Blue.Five.Now..", "no match"),
        ("." * 20, "no speech"),
    ],
)
def test_an_engine_that_was_never_calibrated_accepts_the_text_and_nothing_more_or_less(said, reason):
    assert by_default_weights(said, "set blue five now").reason == reason


@pytest.mark.parametrize("said", ["..Go.Left..", "..Go.Lift..", "..No.Up.."])
def test_how_the_allowed_texts_are_written_down_makes_no_difference(said):
    assert by_default_weights(said, "go (left|right)") == by_default_weights(
        said, phrases=["go left", "go right"]
    )


def test_a_text_that_ctc_cannot_spell_is_rejected():
    evidence = fit_of([], 2, spikes("..Go.Left.."), LETTERS).evidence
    assert not Verifier({}, sensitivity=1).accepts(
        Verifier({}).verdict([hypothesis_of(["go", "左"], **evidence)]).chance
    )


@given(st.floats(0, 1), st.floats(0, 1), st.floats(0, 1))
def test_a_higher_sensitivity_accepts_all_that_a_lower_one_does(chance, one, other):
    low, high = (Verifier({}, sensitivity).accepts(chance) for sensitivity in sorted((one, other)))
    assert high >= low


def test_lips_that_match_no_phrase_give_no_text_but_a_reason_and_the_alternatives(lips):
    phrases = ["bin blue", "set white"]
    result = Recognizer(prompt=PROMPT, phrases=phrases).read(lips)
    assert (result.text, result.words, result.confidence) == ("", (), 0) and result.reason in (
        "no match",
        "unfinished",
    )
    assert (
        result.alternatives[0].text == Recognizer(None, PROMPT, phrases=phrases, reject=False).read(lips).text
    )


def test_speech_played_backwards_or_to_and_fro_is_rejected_and_stillness_is_named(reader, lips):
    to_and_fro = np.abs(np.arange(75) % 12 - 6) + 20
    for order in (np.arange(75)[::-1], to_and_fro):
        assert reader.read(LipClip(lips.crops[order])).reason in ("no match", "unfinished", "no speech")
    assert reader.read(LipClip(lips.crops[[0] * 30])).reason == "still"


def test_a_word_that_frames_were_made_up_for_is_not_guessed(lips):
    reader, hidden = Recognizer(prompt=PROMPT), np.isin(np.arange(75), range(38, 46))
    assert reader.read(lips).text == SAID and reader.read(replace(lips, made_up=hidden)).text == ""


@given(st.lists(st.tuples(st.sampled_from([0.0, 0.15, 0.5, 0.85, 1.0]), st.booleans()), min_size=1))
def test_ece_and_auroc_follow_their_definitions(pairs):
    measured = reliability(*zip(*pairs, strict=True))
    gaps = [abs(sum(sure - right for sure, right in pairs if sure == level)) for level in dict(pairs)]
    duels = [np.sign(a - b) / 2 + 0.5 for a, right in pairs if right for b, other in pairs if not other]
    assert measured.ece == pytest.approx(sum(gaps) / len(pairs))
    assert measured.auroc == (pytest.approx(np.mean(duels)) if duels else None)


def test_a_missed_word_does_not_make_its_neighbours_wrong():
    result = Transcript(words=hypothesis_of(["b", "x", "d"]).words)
    assert words_right(result, ["a", "b", "c", "d"]) == [True, False, True]


def test_fitting_makes_overconfident_scores_into_probabilities():
    rng = np.random.default_rng(0)
    examples = [
        Example(hypothesis_of(["a"], 1 / chance - 1), ["a" if rng.random() < chance else "b"], "", number)
        for number, chance in enumerate(rng.uniform(0.05, 0.99, 1600))
    ]
    before, after = (
        reliabilities(
            [one.transcript(Verdict(e.hypothesis, {})) for e in examples[800:]],
            [e.said for e in examples[800:]],
        )
        for one in (Verifier({}), Verifier({MODE: fit_calibration(examples[:800])}))
    )
    assert before["words"].ece > 0.4 and after["words"].auroc > 0.75
    assert after["words"].ece < 0.06 and after["sentences"].ece < 0.06


def test_fitting_learns_each_fault_from_its_own_evidence_and_none_that_speaks_for_a_text():
    rng = np.random.default_rng(0)

    def example(number, kind):
        evidence = {
            "babble": 3 * (kind == REAL_TALK),
            "most_silent_word": 3 * (kind == "unfinished"),
            "mean_gap": 3 * (not kind),
        }
        noisy = {name: value + rng.normal(0, 0.3) for name, value in evidence.items()}
        return Example(hypothesis_of(["a"], **noisy), None if kind else ["a"], kind, number)

    examples = [example(number, kind) for number in range(60) for kind in ("", REAL_TALK, "unfinished")]
    fitted = fit_calibration(examples)
    verifier = Verifier({MODE: fitted})
    assert all(
        verifier.accepts(verifier.verdict([one.hypothesis]).chance) == bool(one.said) for one in examples
    )
    assert (
        "mean_gap" not in fitted.acceptance["foreign"]
        and fitted.acceptance["truncated"]["most_silent_word"] < -1
    )


def test_an_engine_says_that_it_is_not_calibrated_until_it_is(tmp_path, lips, monkeypatch):
    engine = shutil.copytree(find_engine(None), tmp_path / "engine")
    engine_confidence.store_calibrations(engine, {})
    before = Recognizer(engine, reject=False).read(lips)
    assert not before.calibrated and "never calibrated" in cli("inspect", engine).stdout
    clips = labelled_folder(tmp_path / "clips", rows_of(ENROLL)[:4])
    assert "20 usable" in cli("calibrate", engine, "--video", clips, status=1).stderr
    assert "built in" in cli("calibrate", "grid-tiny-1", "--video", clips, status=1).stderr
    monkeypatch.setattr(engine_confidence, "FEWEST_CLIPS", 4)
    assert MODE in cli("calibrate", engine, "--video", clips).stdout
    after = Recognizer(engine, reject=False).read(lips)
    assert after.calibrated and after.text == before.text and after.confidence != before.confidence


def test_calibrate_skips_the_clips_that_the_backbone_trained_on(tmp_path, monkeypatch):
    engine = shutil.copytree(find_engine(None), tmp_path / "engine")
    rows = rows_of(ENROLL)[:4]
    clips = labelled_folder(tmp_path / "clips", rows)
    (clips / "splits.csv").write_text(f"file_name,split\n{rows[0][0]},train\n{rows[1][0]},test\n")
    monkeypatch.setattr(engine_confidence, "FEWEST_CLIPS", 4)
    said = cli("calibrate", engine, "--video", clips, status=1).stderr
    assert "marks 3 of 4 clips as training" in said and "has 1." in said


def test_eval_counts_a_rejection_as_deletions(tmp_path):
    clips = labelled_folder(tmp_path / "clips", [(CLIP.name, SAID)], CLIP.parent)
    (tmp_path / "phrases.txt").write_text("set white")
    report = json.loads(
        cli("eval", "--video", clips, "--phrases", tmp_path / "phrases.txt", "--format", "json").stdout
    )
    assert (report["base"]["rejected"], report["base"]["wer"]["errors"]) == (1, 6)


def test_eval_counts_false_commands_by_the_clip_and_the_hour_and_plots_them(tmp_path):
    clips = labelled_folder(tmp_path / "clips", [(CLIP.name, SAID)], TEST)
    others = labelled_folder(tmp_path / "others" / "inside", rows_of(TEST)[3:5], TEST).parent
    command = ("eval", "--video", clips, "--not-commands", others, "--no-reject")
    false = json.loads(cli(*command, "--format", "json").stdout)["base"]["false_commands"]
    assert (false["per_clip"], false["per_hour"], false["seconds"]) == (1, 1200, 6)
    output = cli(*command, "--plot", tmp_path / "plot.svg").stdout
    assert "words: ECE" in output and "2 of 2 clips" in output
    plot = ElementTree.parse(tmp_path / "plot.svg")
    assert plot.findall("{*}circle") and "Share of commands missed" in [
        one.text for one in plot.findall("{*}text")
    ]


def test_own_phrases_are_calibrated_without_sentences_and_the_other_fits_stay(tmp_path, monkeypatch):
    engine, source = shutil.copytree(find_engine(None), tmp_path / "engine"), DEMO_CLIPS / "commands/enroll"
    rows = rows_of(source)
    person = labelled_folder(tmp_path / "person", rows[:3] + rows[5:8] + rows[10:13], source)
    monkeypatch.setattr(engine_confidence, "FEWEST_CLIPS", 4)
    monkeypatch.setattr(phrase_examples, "_BOOKS", 2)
    monkeypatch.setattr(phrase_examples, "_COMPOUND_BOOKS", 0)
    assert (
        "with --video"
        in cli("calibrate", engine, "--own-phrases", person, "--not-commands", person, status=1).stderr
    )
    output = cli("calibrate", engine, "--own-phrases", person).stdout
    accepted, wrong = map(int, re.findall(r"(\d+) accepted, (\d+) wrong", output)[-1])
    assert "own phrases" in output and wrong < accepted / 2
    before, after = (read_manifest(one).confidence for one in (find_engine(None), engine))
    assert [mode for mode in before if before[mode] != after[mode]] == ["own phrases"]


def test_every_shipped_weight_is_of_a_feature_that_a_reading_has(book, takes):
    for reader in (Recognizer(), Recognizer("grid-tiny-1"), Recognizer(prompt=book.to_bytes())):
        spans, speech = reader.span_reader, speech_of(takes[FIRST][3])
        found = spans.judge(speech, spans.encode(speech.crops)).verdict.hypothesis
        for checks in (spans.verifier.calibrations[found.mode].acceptance, default_acceptance(found.mode)):
            assert {name for weights in checks.values() for name in weights} <= {"bias", *found.evidence}
