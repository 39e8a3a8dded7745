import json
from collections import Counter

import numpy as np
import pytest

from helpers import CLIP, DEMO_CLIPS, PROMPT, SAID, TEST, cli, labelled_folder, rows_of, write_video
from vsr_runtime.evaluation import folder
from vsr_runtime.evaluation.reliability import all_right, words_right
from vsr_runtime.text.labels import LabelledClip
from vsr_runtime.vision.video import read_video
from vsr_sdk import (
    CommandScore,
    LabelError,
    PhraseBook,
    Recognizer,
    Transcript,
    Update,
    Word,
    enroll,
    evaluate,
)
from vsr_sdk.cli.results import notes_on
from vsr_sdk.evaluation.engines import _folds
from vsr_sdk.evaluation.report import command_scores, outcome_of

COMMANDS = DEMO_CLIPS / "commands"
TAKES = [row for start in (0, 5) for row in rows_of(COMMANDS / "enroll")[start : start + 3]]
GREEN, WHITE = TAKES[0][1], TAKES[-1][1]


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    return labelled_folder(tmp_path_factory.mktemp("own") / "takes", TAKES, COMMANDS / "enroll")


@pytest.fixture(scope="module")
def own(takes):
    """Options that read a folder of which one clip is right, one mislabelled and one empty."""
    prompt = enroll(takes, takes.with_name("own.npz")).path
    rows = [("01.mp4", GREEN.upper()), ("02.mp4", WHITE), ("03.mp4", WHITE)]
    clips = labelled_folder(takes.with_name("clips"), rows, COMMANDS / "enroll")
    (clips / "03.mp4").write_bytes(b"")
    return {"video": clips, "prompt": prompt}


def flags(options):
    return [part for name, value in options.items() for part in (f"--{name}", value)]


def test_own_commands_lead_with_each_commands_outcomes_and_python_gets_what_eval_prints(own):
    report = evaluate(**own)
    assert report.commands == (CommandScore(GREEN.upper(), right=1), CommandScore(WHITE, missed=1, wrong=1))
    assert list(report.readers) == ["personalised"] and report.comparison is None
    assert str(report).startswith("Own commands: 1 of 3 right, 0 offered, 1 missed, 1 wrong\n")
    assert cli("eval", *flags(own)).stdout == f"{report}\n"


def test_only_the_right_suggestion_counts_as_offered_and_read_shows_it():
    asks = Transcript(reason="no match", suggestion="Stop!")
    assert command_scores([("stop", asks), ("Go", asks)]) == (
        CommandScore("stop", offered=1),
        CommandScore("Go", missed=1),
    )
    whole = Transcript(utterances=(Update("final", 1, 2, asks),))
    assert list(notes_on(whole)) == ["at 1.0 s, not sure. Was it 'Stop!'?"]


def test_each_limit_sets_the_exit_status_and_the_report_is_still_printed(own, tmp_path):
    other = labelled_folder(tmp_path / "other", TAKES[:1], COMMANDS / "enroll")
    command = ("eval", *flags(own), "--not-commands", other, "--format", "json")
    cli(*command, "--max-wer", "70%", "--max-miss", 0.67, "--max-false", 1)
    over = cli(*command, "--max-wer", "10%", "--max-miss", 0.66, "--max-false", 0, status=1)
    assert over.stderr.count("which is over --max-") == 3
    assert json.loads(over.stdout)["personalised"]["miss_rate"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("option", "value", "advice"),
    [("--max-wer", 15, "15%"), ("--max-miss", "nan", "0 to 1"), ("--max-false", 0, "Add --not-commands")],
)
def test_a_limit_that_could_never_fail_is_refused(option, value, advice):
    assert advice in cli("eval", "--video", TEST, option, value, status=2).stderr


def test_evaluate_refuses_what_is_no_path():
    with pytest.raises(LabelError, match="video must be a path"):
        evaluate([CLIP])


def test_eval_ends_with_the_paired_verdict(tmp_path):
    report = evaluate(labelled_folder(tmp_path / "clips", [(CLIP.name, SAID)], TEST), prompt=PROMPT)
    before, after = (one.score.wer.rate for one in report.readers.values())
    assert report.comparison.difference == pytest.approx(after - before) and after < before
    assert str(report).splitlines()[-1].startswith("Verdict: no evidence. The prompt changes the WER by -")


def test_labels_with_spans_are_scored_on_their_part_of_a_long_recording(tmp_path, frames):
    video = write_video(tmp_path / "long.mp4", np.concatenate([list(read_video(TEST / "01.mp4")), frames]))
    clip = LabelledClip(video, SAID, tuple(SAID.split()), span=(3, 6))
    read = folder.evaluate({"own": Recognizer(prompt=PROMPT)}, tmp_path, ([clip], []))
    assert read.transcripts["own"][0].text == SAID


def test_a_hotword_of_several_words_counts_as_right_only_if_all_of_them_are():
    result = Transcript(words=tuple(Word(text, 0, 1, 1) for text in ("call", "Mary Ann", "now")))
    assert all_right(result, ["call", "mary", "ann", "now"])
    assert words_right(result, ["call", "mary", "ann", "now"]) == [True, True, True]
    assert words_right(result, ["call", "mary", "jo", "now"]) == [True, False, True]


def test_compare_scores_every_take_on_both_engines(takes):
    result = json.loads(
        cli("compare", "grid-tiny-1", "grid-tiny-2", "--video", takes, "--format", "json").stdout
    )
    right = [sum(command["right"] for command in one["commands"]) for one in result["engines"]]
    assert result["comparison"]["clips"] == 6
    outcomes = Counter()
    for held in range(3):
        book = PhraseBook()
        for own in (TAKES[:3], TAKES[3:]):
            book.add(own[0][1], [takes / name for name, _ in own if name != own[held][0]])
        reader = Recognizer(prompt=book.to_bytes())
        outcomes.update(outcome_of(text, reader.read(takes / name)) for name, text in TAKES[held::3])
    commands = result["engines"][1]["commands"]
    assert Counter({name: sum(one[name] for one in commands) for name in outcomes}) == outcomes
    assert outcomes["right"] + outcomes["offered"] >= 3 and outcomes["right"] and not outcomes["wrong"]
    assert result["comparison"]["difference"] == pytest.approx((right[0] - right[1]) / 6)


def test_compare_never_reads_a_take_with_a_book_that_holds_it():
    labels = [LabelledClip(f"{n}.mp4", text, (text,)) for n, text in enumerate("aaaaaaabbc")]
    folds = list(_folds(labels))
    assert sorted((one for _, held in folds for one in held), key=labels.index) == labels[:-1]
    for enrolled, held in folds:
        assert not {*enrolled} & {*held} and {one.text for one in enrolled} == {*"abc"}
