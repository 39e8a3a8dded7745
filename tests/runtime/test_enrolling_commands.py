import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from helpers import DEMO_CLIPS, GRID_GRAMMAR, PROMPT, cli, labelled_folder, rows_of
from vsr_runtime import extras
from vsr_runtime.enrolment.script import script_of
from vsr_runtime.formats import manifest
from vsr_runtime.inference import engine
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import labelled
from vsr_sdk import MissingExtraError, PromptError, Recognizer, add_text, enroll, extract_lips

TAKES = DEMO_CLIPS / "commands/enroll"
ROWS = rows_of(TAKES)
GREEN, WHITE = ROWS[0][1], ROWS[5][1]
SENTENCES = ("bin blue at f two now", "lay red by a one soon")


@pytest.fixture(scope="module")
def lips():
    return {number: extract_lips(TAKES / ROWS[number][0]) for number in (0, 1, 2, 3, 5, 6, 7, 8, 10, 15)}


@pytest.fixture
def pairs(lips):
    return [(lips[number], ROWS[number][1]) for number in (0, 1, 2, 5, 6, 7)]


@pytest.fixture(autouse=True)
def plain_install(monkeypatch):
    monkeypatch.setattr(extras, "has", lambda *_: False)


def kinds(texts, grammar=None, **options):
    script = script_of([labelled(Path(str(n)), text) for n, text in enumerate(texts)], grammar, **options)
    return len(script.sentences), len(script.phrases), len(script.typos)


def test_without_a_grammar_the_clips_are_commands_if_most_repeat_a_text():
    assert kinds(["Stop", "stop!", "Go", "Go", "Help"]) == (0, 5, 0)
    assert kinds(["Yes", "Yes", "Hello there", "How are you", "Fine"]) == (5, 0, 0)


def test_the_caller_can_choose_outright():
    assert kinds(["Stop", "Stop", "Go", "Go"], own_commands=False) == (4, 0, 0)
    assert kinds(["Stop", "Go"], own_commands=True) == (0, 2, 0)
    assert kinds([*SENTENCES, "Stop"], Grammar(GRID_GRAMMAR), own_commands=False) == (2, 0, 1)


def test_repeated_phrases_are_own_commands_on_an_engine_without_a_grammar(tmp_path, pairs, lips):
    folder = shutil.copytree(manifest.find_engine(None), tmp_path / "engine")
    free = replace(manifest.read_manifest(folder), grammar=None)
    (folder / manifest.MANIFEST_FILE).write_bytes(manifest.FORMAT.dump(free))
    report = enroll(pairs, tmp_path / "a.npz", engine=folder)
    assert report.phrases == (GREEN, WHITE) and "--sentences" in report.notes[0]
    reader = Recognizer(folder, report.path)
    assert [reader.read(lips[number]).text for number in (0, 15)] == [GREEN, ""]


def test_sentences_of_the_grammar_can_be_own_commands_and_a_plain_install_is_told_so(tmp_path):
    rows = [(ROWS[number][0], SENTENCES[number // 5]) for number in (0, 1, 2, 5, 6, 7)]
    folder = labelled_folder(tmp_path / "clips", rows, TAKES)
    with pytest.raises(MissingExtraError, match="add --own-commands"):
        enroll(folder, tmp_path / "a.npz")
    output = cli("enroll", "--video", folder, "--own-commands", "--out", tmp_path / "a.npz").output
    assert "2 phrases from 6 clips" in output and "WER" not in output and "train" not in output


def test_own_commands_need_no_pytorch_beside_a_built_in_backbone_or_a_text(tmp_path, pairs):
    (tmp_path / "mine.txt").write_text("Ring Maya")
    report = enroll(pairs, tmp_path / "a.npz", backbone="grid-tiny-2", text=tmp_path / "mine.txt")
    assert report.phrases == (GREEN, WHITE) and report.habits


def test_add_text_starts_no_graph_and_still_checks_the_backbone(tmp_path, monkeypatch):
    monkeypatch.delattr(engine, "start")
    (tmp_path / "mine.txt").write_text("Ring Maya")
    assert add_text(tmp_path / "mine.txt", tmp_path / "a.npz", prompt=PROMPT)
    with pytest.raises(PromptError, match="was made for the backbone"):
        add_text(tmp_path / "mine.txt", tmp_path / "b.npz", prompt=PROMPT, engine="grid-tiny-1")
