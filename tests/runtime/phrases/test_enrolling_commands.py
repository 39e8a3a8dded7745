import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from helpers import DEMO_CLIPS, ENROLL, GRID_GRAMMAR, PROMPT, cli, labelled_folder, rows_of
from vsr_runtime import extras
from vsr_runtime.enrolment import run
from vsr_runtime.enrolment.learner import DeviceLearner
from vsr_runtime.enrolment.recordings import Clips
from vsr_runtime.enrolment.script import script_of
from vsr_runtime.formats import manifest
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.inference import engine
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import labelled
from vsr_sdk import (
    EnrolmentError,
    MissingExtraError,
    OutputError,
    PhraseBook,
    PromptError,
    Recognizer,
    add_text,
    enroll,
    extract_lips,
)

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


def test_without_a_grammar_repeated_texts_are_commands_but_not_a_chance_repeat_in_talk():
    talk = ["Hello there", "How are you", "Fine", "See you", "Good night"]
    assert kinds(["Stop", "stop!", "Go", "Go", "Help"]) == (0, 5, 0)
    assert kinds(["Yes", "Yes", *talk]) == (7, 0, 0)
    assert kinds(["Stop", "Go"] * 4 + talk) == (5, 8, 0)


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


def corrected(path, lips, start=None):
    """A book of two phrases, with a correction and a take of other speech."""
    book = PhraseBook(start)
    book.add(GREEN, [lips[number] for number in (0, 1, 2)])
    book.add(WHITE, [lips[number] for number in (5, 6, 7)])
    reader = Recognizer(prompt=book.to_bytes())
    book.correct(reader.read(lips[3]), GREEN)
    book.correct(reader.read(lips[10]), None)
    book.save(path)
    return path


def corrections_in(path):
    return {take.text for take in PhraseBook(path).takes if take.source == "correction"}


def test_enrolling_again_keeps_corrections_and_other_speech_unless_they_are_dropped(tmp_path, pairs, lips):
    path = corrected(tmp_path / "a.npz", lips)
    assert "Kept 2 of the 2" in enroll(pairs, path, force=True).notes[0]
    assert corrections_in(path) == {GREEN, None}
    enroll(pairs, path, force=True, keep_corrections=False)
    assert not corrections_in(path)


def test_clips_that_may_be_another_persons_get_the_corrections_only_on_request(tmp_path, lips):
    path = corrected(tmp_path / "a.npz", lips)
    before, unlike = path.read_bytes(), [(lips[15], GREEN), (lips[8], "Stop")]
    with pytest.raises(EnrolmentError, match=r"same person's. If they are, add --keep-corrections"):
        enroll(unlike, path, force=True)
    assert path.read_bytes() == before
    enroll(unlike, path, force=True, keep_corrections=True)
    assert corrections_in(path) == {GREEN, None}


def test_new_takes_that_the_earlier_prompt_reads_get_its_corrections(tmp_path, lips):
    path = corrected(tmp_path / "a.npz", lips)
    with pytest.raises(EnrolmentError, match="--drop-corrections"):
        enroll([(lips[8], WHITE)], path, force=True)
    enroll([(lips[8], WHITE), (lips[0], GREEN)], path, force=True)
    assert corrections_in(path) == {GREEN, None}


def test_a_loss_of_corrections_is_refused_before_any_work(tmp_path, pairs, lips):
    path, seen = corrected(tmp_path / "a.npz", lips, start=PROMPT), []
    before = path.read_bytes()
    with pytest.raises(EnrolmentError, match=r"holds 2 corrections.*without its tensors.*--resume"):
        enroll(pairs, path, force=True, on_progress=seen.append)
    sentences = Clips.of_pairs((ENROLL / name, text) for name, text in rows_of(ENROLL))
    with pytest.raises(EnrolmentError, match=r"new tuning cannot use.*--drop-corrections"):
        run.enroll(run.EnrolmentJob(sentences, DeviceLearner(None, None)), path, True, seen.append)
    (tmp_path / "mine.txt").write_text("Ring Maya")
    with pytest.raises(OutputError, match="would be lost"):
        add_text(tmp_path / "mine.txt", path, force=True)
    assert not seen and path.read_bytes() == before
    enroll(pairs[:1], path, resume=path, force=True)
    assert corrections_in(path) == {GREEN, None}


@pytest.mark.parametrize("route", ["clips", "text", "resumed text"])
def test_drop_corrections_is_honoured_by_every_route(tmp_path, pairs, lips, route):
    path, text = corrected(tmp_path / "a.npz", lips), tmp_path / "mine.txt"
    text.write_text("Ring Maya")
    if route == "clips":
        enroll(pairs[:1], path, resume=path, force=True, keep_corrections=False)
    else:
        cli(
            "enroll",
            "--text",
            text,
            "--out",
            path,
            "--force",
            "--drop-corrections",
            *["--resume", path] * (route != "text"),
        )
    assert not corrections_in(path) and (GREEN in PhraseBook(path).phrases) == (route != "text")


def test_a_confirmed_sentence_need_not_be_recorded_before_tuning_goes_on(tmp_path, lips):
    book, path = PhraseBook(PROMPT), tmp_path / "a.npz"
    book.correct(Recognizer(prompt=PROMPT).read(lips[0]), "bin green by c six please")
    book.save(path)
    learner, clips = (
        DeviceLearner(None, load_prompt(path)),
        [(ENROLL / name, text) for name, text in rows_of(ENROLL)],
    )
    job = run.EnrolmentJob(Clips.of_pairs(clips), learner)
    with pytest.raises(EnrolmentError, match=r"holds 1 corrections.*--drop-corrections"):
        run.enroll(job, path, True)


@pytest.mark.parametrize("resumes", [False, True])
def test_an_edit_made_during_an_enrolment_is_not_overwritten(tmp_path, pairs, resumes):
    path = enroll(pairs[2:4], tmp_path / "a.npz").path

    def edit(progress):
        if (progress.stage, progress.done) == ("learning phrases", 1):
            with PhraseBook.editing(path) as book:
                book.rename(GREEN, "Help")

    with pytest.raises(OutputError, match="has changed"):
        enroll(pairs[2:4], path, resume=path if resumes else None, force=True, on_progress=edit)
    assert "Help" in PhraseBook(path).phrases
