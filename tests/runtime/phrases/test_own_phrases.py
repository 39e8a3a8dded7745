import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import PROMPT, TEST, cli, retake, rows_of, write_video
from phrase_fixtures import FIRST, SECOND, TEXTS, THIRD, read_with
from vsr_runtime import extras
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.formats.takes import StoredTakes, TakeIndex, TakeRecord
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.phrases.take_set import TakeSet
from vsr_runtime.vision.video import read_video
from vsr_sdk import (
    EngineError,
    EnrolmentError,
    GrammarError,
    LabelError,
    LipClip,
    MissingExtraError,
    OutputError,
    PhraseBook,
    PromptError,
    Recognizer,
    UnreadableMouthError,
    enroll,
    extract_lips,
)


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setattr(extras, "has", lambda *_: False)


def folder_of(path, videos, labels):
    path.mkdir()
    for text, label in labels.items():
        for video in videos[text][:3]:
            (path / shutil.copy(video, path)).with_suffix(".txt").write_text(label, encoding="utf-8")
    return path


def test_a_stream_embeds_the_takes_before_its_first_frame(stored, videos, monkeypatch):
    stream = Recognizer(prompt=stored).start_stream()
    monkeypatch.delattr(TakeSet, "embedded")
    frames = enumerate(read_video(videos[FIRST][3]))
    updates = [update for tick, frame in frames for update in stream.push(frame, tick / 25)] + stream.close()
    assert [one.text for one in updates if one.final] == [FIRST]


@given(st.lists(st.integers(1, 32), min_size=1, max_size=4), st.integers(0, 99))
def test_takes_are_stored_without_loss(lengths, seed):
    frames = [np.random.default_rng(seed).integers(-7, 8, (length, 6), np.int8) for length in lengths]
    index = TakeIndex(tuple(TakeRecord(0, length) for length in lengths))
    assert all(map(np.array_equal, StoredTakes.of(index, frames, np.zeros((18, 2))).frames, frames))


def test_phrases_in_any_script_come_back_as_written_and_other_speech_is_rejected(book, takes, videos):
    reader = Recognizer(prompt=book.to_bytes())
    assert [reader.read(own[3]).text for own in takes.values()] == [*TEXTS.values(), ""]
    assert [update.text for update in reader.stream(videos[SECOND][3]) if update.final] == [SECOND]
    assert reader.calibrated and 0.5 < reader.read(takes[FIRST][3]).confidence < 1


def test_half_of_a_phrase_and_a_phrase_inside_other_talk_are_not_that_phrase(book, takes):
    crops, talk = takes[FIRST][3].crops, takes[None][0].crops[18:50]
    words = read_with(book, takes[FIRST][3]).words
    first, end = round(25 * words[0].start), round(25 * words[-1].end)
    middle = (first + end) // 2
    for said in (crops[:middle], crops[middle:], np.concatenate([talk, crops[first:end], talk])):
        assert read_with(book, LipClip(said)).text == ""


@pytest.mark.parametrize(("phrases", "each"), [(1, 3), (3, 1)])
def test_a_book_of_one_phrase_or_one_take_each_is_safe(takes, phrases, each):
    book = PhraseBook()
    for text in list(TEXTS.values())[:phrases]:
        book.add(text, takes[text][:each])
    if phrases == 1:
        assert "One phrase alone is often missed. Add a second" in str(book.check())
    reader = Recognizer(prompt=book.to_bytes())
    assert not any(
        reader.read(TEST / name).text for name in ("02.mp4", "04.mp4", "06.mp4", "08.mp4", "12.mp4")
    )
    assert reader.read(takes[FIRST][3]).text == FIRST


def test_phrases_are_added_removed_and_renamed_with_no_earlier_clip(book, takes):
    book.remove(FIRST.upper())
    book.rename(SECOND, "1/2 cup")
    book.add("1-2 cup", takes[None][:3])
    assert PhraseBook(book.to_bytes()).phrases == ("1/2 cup", THIRD, "1-2 cup")
    assert [read_with(book, own[3]).text for own in takes.values()] == ["", "1/2 cup", THIRD, "1-2 cup"]


def test_a_bad_edit_is_explained_and_changes_nothing(book, takes, stored, tmp_path):
    still = LipClip(takes[FIRST][0].crops[[0] * 30])
    for call, error, cause in (
        (lambda: book.add("New", [takes[None][0], still]), UnreadableMouthError, "does not move"),
        (lambda: book.add("?!", takes[None]), LabelError, "with a word in it"),
        (lambda: book.remove("Nothing"), LabelError, f"no phrase 'Nothing'.*{FIRST}"),
        (lambda: book.rename(FIRST, "volume 50%!"), LabelError, "already the phrase"),
        (lambda: book.correct(read_with(book, still), FIRST), LabelError, "no whole utterance"),
        (lambda: book.correct(Recognizer(prompt=PROMPT).read(takes[None][0]), FIRST), PromptError, "another"),
        (lambda: PhraseBook().save(tmp_path / "empty.npz"), PromptError, "no phrase"),
    ):
        with pytest.raises(error, match=cause):
            call()
    assert book.to_bytes() == stored
    book.save(tmp_path / "book.npz")
    with pytest.raises(OutputError):
        book.save(tmp_path / "book.npz")


def test_corrections_teach_a_missed_phrase_and_a_false_command_without_video(book, takes, videos, tmp_path):
    for video in videos[None][:2]:
        (final,) = (one for one in Recognizer(prompt=book.to_bytes()).stream(video) if one.final)
        book.correct(final, FIRST)
    assert read_with(book, takes[None][3]).text == FIRST
    start, ending = (list(read_video(TEST / name)) for name in ("05.mp4", "03.mp4"))
    near_miss = write_video(tmp_path / "near.mp4", start[:46] + ending[46:])
    nearly = [extract_lips(retake(near_miss, tmp_path / f"{seed}.mp4", seed)) for seed in (0, 1)]
    before = read_with(book, nearly[1]).diagnostics.probability
    book.correct(read_with(book, nearly[0]), None)
    assert read_with(book, nearly[1]).diagnostics.probability < before / 5
    assert [read_with(book, one, sensitivity=0.99).text for one in (nearly[1], takes[THIRD][3])] == [
        "",
        THIRD,
    ]


def test_a_second_correction_replaces_the_first(book, takes):
    phrases, clip = book.phrases, takes[None][0]
    result = read_with(book, clip)
    for text, known in (("Helo", ("Helo",)), ("Hello", ("Hello",)), (FIRST, ()), (None, ())):
        book.correct(result, text)
        assert book.phrases == (*phrases, *known)
        assert read_with(book, clip).text == (text or "")


def test_what_is_added_as_no_command_is_rejected_at_a_sensitivity_that_let_it_in(book, takes):
    said, again = (
        LipClip(np.concatenate([takes[FIRST][n].crops[:42], takes[None][n].crops[42:]])) for n in (2, 3)
    )
    assert read_with(book, again, sensitivity=0.96).text == FIRST
    book.add_other([said])
    assert read_with(book, again, sensitivity=0.96).text == ""


def test_a_full_book_stays_within_500_kb_and_keeps_its_corrections(takes):
    book, result = PhraseBook(), Recognizer().read(takes[FIRST][0])
    rng = np.random.default_rng(0)
    for number in range(30):
        book._book._recorded.clear()  # as if it were opened again on another day
        frames = rng.integers(-7, 8, (8, *result.sample.frames.shape), np.int8)
        book._book.add(f"phrase {number}", [("", replace(result.sample, frames=one)) for one in frames])
    book.correct(result, "phrase 3")
    kept = load_prompt(book.to_bytes()).header.takes.takes
    assert 450_000 < len(book.to_bytes()) <= 500_000 and sum(take.corrected for take in kept) == 1
    *earlier, just_added = np.bincount([take.phrase for take in kept])
    assert set(earlier) <= {3, 4} and just_added == 8


def test_the_check_scores_each_phrase_and_names_misfits_and_phrases_that_look_alike(book, takes, videos):
    clean = book.check()
    assert (clean.summary, clean.advice, clean.miss_rate) == ("9 of 9 right, no false commands", (), 0)
    book.add(FIRST, videos[THIRD][3])
    assert [(one.text, one.take, one.looks_like) for one in book.check().misfits] == [
        (FIRST, "d05.mp4", THIRD)
    ]
    book.add("Agua", [takes[SECOND][3]])
    found = book.check()
    assert (SECOND, "Agua") in found.alike and "Record 2 more of 'Agua'." in found.advice


def test_the_caller_may_allow_some_phrases_as_a_list_or_a_grammar_and_the_rest_still_compete(book, takes):
    assert read_with(book, takes[FIRST][3], phrases=["TENGO NÁUSEAS!"]).text == "TENGO NÁUSEAS!"
    assert read_with(book, takes[FIRST][3], grammar="tengo náuseas\nset white").text == FIRST
    assert read_with(book, takes[THIRD][3], phrases=[FIRST]).text == ""


def test_editing_keeps_a_tuned_prompt_and_its_grammar(takes):
    book = PhraseBook(PROMPT)
    book.add(FIRST, takes[FIRST][:3])
    book.add(SECOND, takes[SECOND][:3])
    before, after = load_prompt(PROMPT), load_prompt(book.to_bytes())
    assert all(np.array_equal(after.tensors[name], tensor) for name, tensor in before.tensors.items())
    assert read_with(book, takes[FIRST][3]).text == FIRST
    assert read_with(book, TEST / "12.mp4").text == "set white by i four now"


def test_enrolment_learns_phrases_without_torch_from_a_folder_or_from_pairs(
    tmp_path, videos, takes, without_torch
):
    folder = folder_of(tmp_path / "clips", videos, {FIRST: FIRST, SECOND: SECOND})
    talk = folder_of(tmp_path / "talk", videos, {None: ""})
    output = cli("enroll", "--video", folder, "--not-commands", talk, "--out", tmp_path / "a.npz").stdout
    assert "2 phrases from 6 clips" in output and "6 of 6 right" in output
    assert sum(take.phrase < 0 for take in load_prompt(tmp_path / "a.npz").header.takes.takes) >= 3
    report = enroll(
        [(take, THIRD) for take in takes[THIRD][:3]], tmp_path / "b.npz", resume=tmp_path / "a.npz"
    )
    assert (report.phrases, report.method, report.after.wer.errors) == ((FIRST, SECOND, THIRD), "none", 0)
    assert Recognizer(prompt=report.path).read(takes[FIRST][3]).text == FIRST
    with pytest.raises(MissingExtraError, match=r"vsr-sdk\[train\]"):
        enroll(TEST, tmp_path / "c.npz")


def test_a_phrase_that_loses_all_its_takes_is_named_and_shuffled_labels_are_refused(
    tmp_path, takes, without_torch
):
    pairs = [(take, text) for text in (FIRST, SECOND, THIRD) for take in takes[text][:3]]
    with pytest.raises(EnrolmentError, match=r"(?s)no take of 'Stop'.*does not move"):
        enroll([*pairs, (LipClip(takes[FIRST][0].crops[[0] * 30]), "Stop")], tmp_path / "a.npz")
    with pytest.raises(EnrolmentError, match="Check the labels"):
        enroll([(take, "xyz"[number % 3]) for number, (take, _) in enumerate(pairs)], tmp_path / "a.npz")
    report = enroll([*pairs, (takes[THIRD][3], FIRST)], tmp_path / "a.npz")
    assert [(one.file, THIRD in one.reason) for one in report.left_out] == [("take 10", True)]


def test_the_phrases_command_makes_lists_edits_and_checks_a_book(tmp_path, videos):
    prompt = tmp_path / "alice.npz"
    for text in (FIRST, SECOND):
        cli("phrases", "add", prompt, text, *videos[text][:3])
    assert "phrase before its videos" in cli("phrases", "add", prompt, *videos[THIRD], status=2).stderr
    cli("phrases", "add-other", prompt, videos[None][0])
    cli("phrases", "rename", prompt, FIRST, "Help")
    assert cli("phrases", "list", prompt).stdout.splitlines() == ["Help", SECOND]
    assert json.loads(cli("phrases", "check", prompt, "--format", "json").stdout)["miss_rate"] == 0
    cli("phrases", "remove", prompt, SECOND)
    assert cli("read", videos[FIRST][3], "--prompt", prompt).stdout == "Help\n"
    assert "no phrase 'Gone'" in cli("phrases", "remove", prompt, "Gone", status=1).stderr


def test_takes_that_do_not_fit_their_phrases_are_refused(stored):
    prompt = load_prompt(stored)
    records = prompt.header.takes.takes
    for takes in (
        records[1:],
        [replace(one, phrase=9) for one in records],
        [replace(one, phrase=-1) for one in records],
    ):
        header = replace(prompt.header, takes=replace(prompt.header.takes, takes=tuple(takes)))
        with pytest.raises(PromptError, match="damaged"):
            Recognizer(prompt=replace(prompt, header=header).to_bytes())


def test_a_slow_take_is_read_and_the_speech_head_has_no_say(book, takes, monkeypatch):
    crops = takes[FIRST][3].crops
    assert read_with(book, LipClip(crops[np.arange(0, len(crops), 0.6).astype(int)])).text == FIRST
    monkeypatch.setattr(Encoding, "has_speech", False)
    assert read_with(book, takes[FIRST][3]).text == FIRST
    assert [one.reason for one in read_with(book, takes[None][3]).utterances] == ["no match"]


def test_a_long_phrase_is_one_command_though_both_of_its_halves_are_enrolled(book, takes):
    def halves(take):
        return take.crops[:38], take.crops[38:]

    for side, text in enumerate(("Head", "Tail")):
        book.add(text, [LipClip(halves(take)[side]) for take in takes[FIRST][:3]])
    head, tail = halves(takes[FIRST][3])
    for rest, said in ((0, [FIRST]), (25, [FIRST]), (50, ["Head", "Tail"])):
        result = read_with(book, LipClip(np.concatenate([head, head[[-1] * rest], tail])))
        assert [one.text or one.suggestion for one in result.utterances] == said


def test_a_hesitation_early_in_a_phrase_does_not_lose_its_start(book, takes):
    crops = takes[FIRST][3].crops
    at = round(25 * read_with(book, takes[FIRST][3]).words[0].start) + 9
    result = read_with(book, LipClip(np.concatenate([crops[:at], crops[[at] * 15], crops[at:]])))
    assert [one.text for one in result.utterances] == [FIRST] and result.words[0].start < (at - 5) / 25


def test_a_phrase_is_unfinished_only_if_its_start_was_said(book, takes):
    start, other = (LipClip(takes[text][3].crops[:40]) for text in (FIRST, None))
    reasons = [read_with(book, one, sensitivity=0.95).reason for one in (start, other)]
    assert reasons == ["unfinished", "no match"]


def test_a_recorded_phrase_in_the_backbones_own_words_still_has_its_rivals(takes):
    book = PhraseBook()
    book.add("set white by i four now", takes[FIRST][:3])
    book.add("Water", [TEST / "12.mp4"])
    assert Recognizer(phrases=["set white by i four now"]).read(TEST / "12.mp4").text
    assert read_with(book, TEST / "12.mp4", phrases=["set white by i four now"]).text == ""


def test_a_list_that_differs_from_the_book_by_a_mark_between_digits_is_named(book, takes):
    book.rename(FIRST, "1/2 cup")
    with pytest.raises(GrammarError, match="has not recorded '1-2 cup'"):
        read_with(book, takes[FIRST][3], phrases=["1-2 cup"])


def test_a_take_counts_once_and_other_speech_is_never_dropped_in_silence(book, takes, stored):
    book.add(FIRST, takes[FIRST][:2])
    assert book.to_bytes() == stored
    tuned = PhraseBook(PROMPT)
    tuned.add_other(takes[None][:1])
    assert PhraseBook(tuned.to_bytes()).takes == tuned.takes != ()
    with pytest.raises(EngineError, match="from 0 to 1"):
        book.check(7)


def test_phrases_without_tuned_sentences_do_not_leave_the_grammar_on(tmp_path, takes, without_torch):
    pairs = [(take, text) for text in (FIRST, SECOND) for take in takes[text][:3]] + [
        (TEST / name, text) for name, text in rows_of(TEST)[5:10]
    ]
    report = enroll(pairs, tmp_path / "a.npz")
    assert (
        "Only the phrases were learned" in report.notes[0] and load_prompt(report.path).header.grammar is None
    )
