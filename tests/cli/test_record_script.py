"""Recording behind the page: the script, and the folder that follows it."""

import csv
import shutil
from collections import Counter

import numpy as np
import pytest

from helpers import CLIP, GRID_GRAMMAR, SAID, cli
from socket_client import (
    enrolled_clip,
    folder_of,
)
from vsr_runtime.errors import LabelError
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import read_labels
from vsr_sdk.recording.project import Project
from vsr_sdk.recording.script import Script
from vsr_sdk.recording.sentences import covering
from vsr_sdk.recording.user_prompt import UserPrompt

NURSE = [enrolled_clip(0, take) for take in range(5)]


def project_of(folder, phrases=(), sentences=()):
    project = Project(folder, Script(sentences, 3, Grammar(GRID_GRAMMAR)), UserPrompt(None, None, folder))
    if phrases:
        project.follow_file(phrases)
    return project


def labels_in(folder):
    clips, left_out = read_labels(folder)
    assert not left_out
    return [(clip.text, clip.path.read_bytes()) for clip in clips]


def test_the_script_covers_each_choice_of_the_grammar_evenly():
    grammar = Grammar(GRID_GRAMMAR)
    script = [text.split() for text in covering(grammar, 30)]
    assert all(map(grammar.accepts, script)) and covering(grammar, 40)[:30] == list(map(" ".join, script))
    for said, choices in zip(zip(*script, strict=True), grammar.choices(script[0]), strict=True):
        assert np.ptp([said.count(word) for word in choices]) <= 1
    assert Counter(covering(Grammar("[please] [stop]"), 6)).keys() <= {"please", "stop", "please stop"}


def test_edits_of_the_phrase_file_and_on_the_page_both_survive_a_restart(tmp_path):
    project = project_of(tmp_path, ["Lights on", "stop", "lights  ON!", "cafe", "wait"], [SAID])
    project.add_phrase("Помогите")
    project.remove_phrase("wait")
    project.save_take("stop", CLIP)
    with pytest.raises(LabelError, match="already a phrase"):
        project.rename_phrase("cafe", "STOP")
    lines, _ = project_of(tmp_path, ["Lights on", "Stop!", "café", "wait"], [SAID]).lines()
    assert [line.text for line in lines] == ["Lights on", "Помогите", "Stop!", "café", ""]
    assert labels_in(tmp_path) == [("Stop!", CLIP.read_bytes())]


@pytest.mark.parametrize(("text", "cause"), [("# none", "no phrase"), ("a" * 501, "500 characters")])
def test_a_bad_phrase_file_is_named(tmp_path, text, cause):
    (tmp_path / "phrases.txt").write_text(text)
    refusal = cli("record", "--out", tmp_path / "clips", "--phrases", tmp_path / "phrases.txt", status=1)
    assert "phrases.txt" in refusal.stderr and cause in refusal.stderr


def test_only_a_named_take_is_replaced_and_every_edit_can_be_undone_and_redone(tmp_path):
    first, second, third = (clip.read_bytes() for clip in NURSE[:3])
    project = project_of(tmp_path, ["Nurse", "Yes"])
    name = project.save_take("Nurse", NURSE[0]).name
    steps = [
        (lambda: project.save_take("Nurse", NURSE[1]), [("Nurse", first), ("Nurse", second)]),
        (lambda: project.save_take("Nurse", NURSE[2], name), [("Nurse", second), ("Nurse", third)]),
        (lambda: project.rename_phrase("Nurse", "Help"), [("Help", second), ("Help", third)]),
        (lambda: project.remove_clip("take-002.mp4"), [("Help", third)]),
        (lambda: project.save_take("", CLIP), [("Help", third)]),
        (lambda: project.save_take("Yes", NURSE[0]), [("Help", third), ("Yes", first)]),
        (lambda: project.remove_phrase("Help"), [("Yes", first)]),
    ]
    earlier = []
    for edit, expected in steps:
        earlier.append((labels_in(tmp_path), project.lines()))
        edit()
        assert labels_in(tmp_path) == expected
    for before in reversed(earlier):
        project.undo()
        assert (labels_in(tmp_path), project.lines()) == before
    for _, expected in steps:
        project.redo()
        assert labels_in(tmp_path) == expected


def test_phrases_stay_text_in_a_spreadsheet(tmp_path):
    texts = ['Say "hi", Bob', "-5 degrees", "=SUM(A1)", "@home", "a;=1+1", "水をください"]
    folder_of(tmp_path, ((text, CLIP) for text in texts))
    assert [text for text, _ in labels_in(tmp_path)] == texts
    table = (tmp_path / "metadata.csv").read_text(encoding="utf-8")
    assert table.startswith("\ufeff") and '"a;=1+1"' in table
    assert not [row for row in csv.reader(table.splitlines()) if row[1][0] in "=+-@"]


def test_a_label_file_of_the_users_own_stays_as_it_is(tmp_path):
    table = "My clips\nText;File_Name;Mood\nstop;take-001.mp4;calm\ngo;take-002.webm;lost\n"
    (tmp_path / "metadata.csv").write_text(table)
    (tmp_path / "take-001.mp4").write_bytes(b"mine")
    project = project_of(tmp_path, ["stop", "wait"])
    project.save_take("wait", CLIP)
    project.rename_phrase("wait", "hold on")
    with pytest.raises(LabelError, match="your own label file"):
        project.rename_phrase("stop", "halt")
    assert (tmp_path / "metadata.csv").read_text() == table
    assert {clip.text: clip.path.read_bytes() for clip in read_labels(tmp_path)[0]} == {
        "stop": b"mine",
        "hold on": CLIP.read_bytes(),
    }


def test_a_deleted_clip_comes_back_with_its_own_text_file(tmp_path):
    shutil.copy(CLIP, tmp_path / "mine.mp4")
    (tmp_path / "mine.txt").write_text(text := "Text:  STOP\nConf:  4\n")
    project = project_of(tmp_path, ["stop"])
    project.remove_clip("mine.mp4")
    assert (tmp_path / "removed/mine.txt").read_text() == text and not project.line("stop").takes
    project.undo()
    assert (tmp_path / "mine.txt").read_text() == text and project.line("stop").takes


def test_the_script_follows_what_is_on_disk(tmp_path):
    project = project_of(folder := tmp_path / "clips", ["Nurse"])
    gone, kept = (project.save_take("Nurse", clip) for clip in NURSE[:2])
    gone.path.unlink()
    assert project.line("Nurse").takes == (kept,) and gone.name not in (folder / "metadata.csv").read_text()
    shutil.rmtree(folder)
    assert project.line("Nurse").takes == ()
    project.save_take("Nurse", CLIP, replaces=kept.name)
    assert labels_in(folder) == [("Nurse", CLIP.read_bytes())]
    assert len(project_of(folder).line("Nurse").takes) == 1


def test_clips_outside_the_script_are_listed_and_can_join_it(tmp_path):
    folder_of(tmp_path, [(SAID, CLIP), ("Nurse", NURSE[0])])
    shutil.copy(NURSE[1], tmp_path / "mine.mp4")
    project = project_of(tmp_path, sentences=["bin blue at f two now"])
    strays = {take.name: take.text for take in project.lines()[1]}
    assert strays == {"take-001.mp4": SAID, "take-002.mp4": "Nurse", "mine.mp4": None}
    project.adopt(list(strays))
    project.relabel(["mine.mp4"], "Nurse")
    lines, strays = project.lines()
    assert [(line.kind, len(line.takes)) for line in lines[1:3]] == [("sentence", 1), ("phrase", 2)]
    assert not strays


def test_the_script_starts_empty_unless_sentences_are_recorded(tmp_path):
    assert project_of(tmp_path, sentences=[SAID]).lines() == ([], [])
    assert project_of(folder_of(tmp_path, [(SAID, CLIP)]), sentences=[SAID]).line(SAID).takes


def test_a_recording_with_several_cues_is_no_take_of_its_last(tmp_path):
    shutil.copy(CLIP, tmp_path / "long.mp4")
    cues = "1\n00:00:00,100 --> 00:00:01,000\nWater.\n\n2\n00:00:02,000 --> 00:00:02,900\nNurse.\n"
    (tmp_path / "long.srt").write_text(cues)
    lines, strays = project_of(tmp_path, ["Nurse"]).lines()
    assert not lines[0].takes and [take.text for take in strays] == [None]
