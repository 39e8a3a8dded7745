"""A book learns in use, and loses nothing."""

import datetime
import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from helpers import CLIP, FIXTURES, GRID_GRAMMAR, PROMPT, SAID, TEST, cli, retake, rows_of
from phrase_fixtures import FIRST, SECOND, THIRD, read_with
from vsr_calibration import staging
from vsr_runtime import VERSION
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.phrases.book import Book
from vsr_runtime.phrases.take_set import Exemplar
from vsr_runtime.text.counterparts import missing_counterparts
from vsr_sdk import (
    LabelError,
    LipClip,
    OutputError,
    PhraseBook,
    PromptError,
    Recognizer,
    UnreadableMouthError,
)
from vsr_sdk.cli.commands.demo import DEMO_CLIPS

CORRECTED = FIXTURES / "v2/corrected.npz"


def like(result, count, seed=0):
    """Results of other takes of the same words, as far as a book can tell."""
    noise = np.random.default_rng(seed).integers(-1, 2, (count, *result.sample.frames.shape), np.int8)
    return [
        replace(result, sample=replace(result.sample, frames=(result.sample.frames + one).clip(-7, 7)))
        for one in noise
    ]


def test_a_take_that_is_too_doubtful_to_act_on_is_suggested_until_it_is_confirmed(book, takes):
    crops = takes[FIRST][3].crops
    unsure = [LipClip(np.concatenate([crops[:41], other.crops[41:]])) for other in takes[None][:3]]
    asked = read_with(book, unsure[0])
    assert (asked.text, asked.words, asked.suggestion, asked.reason) == ("", (), FIRST, "no match")
    assert read_with(book, unsure[0]) == asked and asked.to_dict()["suggestion"] == FIRST
    assert read_with(book, takes[None][3]).suggestion is None
    for clip in unsure[:2]:
        book.correct(read_with(book, clip), FIRST)
    confirmed = read_with(book, unsure[2])
    assert (confirmed.text, confirmed.suggestion) == (FIRST, None)


def test_a_grammar_suggests_too_and_stays_when_the_suggestion_is_confirmed(lips):
    asked = Recognizer(prompt=PROMPT, sensitivity=0.02).read(lips)
    assert (asked.text, asked.suggestion) == ("", SAID)
    for prompt in (PROMPT, None):
        book = PhraseBook(prompt)
        for take in (lips, staging.slowed(lips, 1.1)):
            book.correct(Recognizer(prompt=prompt).read(take), SAID)
        assert load_prompt(book.to_bytes()).header.grammar == GRID_GRAMMAR
        assert read_with(book, lips).text == SAID


def test_diagnostics_name_the_weakest_check_and_the_picture_in_json(book, videos, takes):
    whole = read_with(book, videos[FIRST][3])
    facts = json.loads(json.dumps(whole.to_dict()))["diagnostics"]
    assert facts["probability"] == whole.confidence and 20 < facts["picture"]["fps"] <= 25
    assert set(facts["picture"]) == {"fps", "mouth_width", "light", "sharpness"}
    hidden = read_with(
        book, replace(takes[FIRST][3], made_up=np.isin(np.arange(len(takes[FIRST][3])), range(30, 38)))
    )
    assert (hidden.text, hidden.diagnostics.weakest_check) == ("", "gap")


def test_other_speech_stops_a_false_command_that_came_from_the_grammar(tmp_path):
    said, again = (retake(TEST / "12.mp4", tmp_path / f"{seed}.mp4", seed) for seed in (1, 2))
    reader, corrected, told = Recognizer(prompt=PROMPT), PhraseBook(PROMPT), PhraseBook(PROMPT)
    assert reader.read(again).text
    corrected.correct(reader.read(said), None)
    told.add_other([said])
    for book in (corrected, told):
        result = read_with(book, again)
        assert (result.text, result.diagnostics.weakest_check) == ("", "rival")
        assert read_with(book, CLIP).text == SAID


def test_a_lone_take_of_other_speech_is_not_judged_by_a_spread_that_nothing_measured(takes):
    book = PhraseBook(PROMPT)
    book.correct(Recognizer(prompt=PROMPT).read(takes[None][0]), None)
    matcher = Recognizer(prompt=book.to_bytes()).span_reader.graph.matcher
    assert matcher.hypotheses(read_with(book, takes[FIRST][0]).sample)[0].evidence["few_takes"] > 0


def test_the_first_correction_of_a_sentence_stops_the_wrong_text_and_offers_the_right_one(takes):
    reader, book = Recognizer(prompt=PROMPT), PhraseBook(PROMPT)
    meant = "place green at z three again"
    assert reader.read(takes[SECOND][1]).text not in ("", meant)
    book.correct(reader.read(takes[SECOND][0]), meant)
    result = read_with(book, takes[SECOND][1])
    assert (result.text, result.suggestion) == ("", meant)


def test_the_check_names_a_mistaken_correction_before_the_recording_that_it_resembles(book, takes):
    mistake = book.correct(read_with(book, takes[FIRST][1]), None)  # not held out along with the correction
    misfits = book.check().misfits
    assert misfits and {(one.text, one.correction) for one in misfits} == {(FIRST, mistake)}
    assert f"was a mistake, remove it (take {mistake})" in str(book.check())


def test_one_correction_leaves_a_prompt_of_sentences_readable(tmp_path, takes):
    book = PhraseBook(PROMPT)
    book.correct(Recognizer(prompt=PROMPT).read(takes[None][0]), "Water")
    book.save(tmp_path / "a.npz")
    reader = Recognizer(prompt=tmp_path / "a.npz")
    assert reader.read(CLIP).text == SAID
    book.correct(reader.read(takes[None][1]), "Water")
    assert read_with(book, takes[None][2]).text == "Water"


def test_a_prompt_that_cannot_be_read_back_is_not_saved_over_another(tmp_path, stored):
    (path := tmp_path / "a.npz").write_bytes(stored)
    prompt = load_prompt(path)
    with pytest.raises(PromptError, match="was not written"):
        replace(prompt, header=replace(prompt.header, phrases=())).save(path, force=True)
    assert path.read_bytes() == stored


def test_of_two_books_that_opened_one_file_the_second_to_save_is_refused(tmp_path, stored):
    (path := tmp_path / "a.npz").write_bytes(stored)
    one, other = PhraseBook(path), PhraseBook(path)
    for text in ("Help", "Help me"):
        one.rename(one.phrases[0], text)
        one.save(path, force=True)
    other.remove(SECOND)
    with pytest.raises(OutputError, match="changed since it was opened"):
        other.save(path, force=True)
    assert PhraseBook(path).phrases == ("Help me", SECOND, THIRD)


def test_two_commands_that_add_at_once_keep_both_phrases(tmp_path, videos):
    path, command = tmp_path / "a.npz", [sys.executable, "-m", "vsr_sdk", "phrases", "add"]
    both = [
        subprocess.Popen([*command, path, name, videos[text][0]])
        for name, text in (("a", FIRST), ("b", SECOND))
    ]
    assert [one.wait() for one in both] == [0, 0] and sorted(PhraseBook(path).phrases) == ["a", "b"]
    assert list(tmp_path.iterdir()) == [path]


def test_other_speech_outlives_the_last_phrase_and_a_still_clip_of_it_is_refused(takes):
    for book in (PhraseBook(), PhraseBook(PROMPT)):
        book.add(FIRST, takes[FIRST][:1])
        book.add_other(takes[None][:1])
        others = [take for take in book.takes if take.text is None]
        book.remove(FIRST)
        assert others and list(book.takes) == others
    assert list(PhraseBook(book.to_bytes()).takes) == others
    with pytest.raises(UnreadableMouthError, match="does not move"):
        book.add_other([takes[None][1], LipClip(takes[None][0].crops[[0] * 30])])
    assert list(book.takes) == others


def test_takes_are_listed_and_one_is_undone_by_its_id(tmp_path, book, takes):
    before, today = book.takes, datetime.date.today().isoformat()
    id = book.correct(read_with(book, takes[None][0]), "Hello")
    last = book.takes[-1]
    assert (last.id, last.text, last.source, last.date) == (id, "Hello", "correction", today)
    book.save(path := tmp_path / "a.npz")
    assert cli("phrases", "takes", path).stdout.splitlines()[-1].split() == [
        id,
        today,
        "correction",
        "'Hello'",
    ]
    assert f"by vsr-sdk {VERSION} on {today}" in cli("inspect", path).stdout
    cli("phrases", "remove-take", path, id)
    assert (PhraseBook(path).takes, PhraseBook(path).phrases) == (before, (FIRST, SECOND, THIRD))
    with pytest.raises(LabelError, match="no take"):
        PhraseBook(path).remove_take(id)


def test_corrections_never_evict_a_recording_and_what_goes_is_reported(book, takes):
    recorded = book.takes
    ids = [book.correct(one, FIRST) for one in like(read_with(book, takes[FIRST][3]), 20)]
    assert book.takes[: len(recorded)] == recorded and book.takes[-1].id == ids[-1]
    assert len(book.dropped) == 8 and {
        take.id for take in (*book.takes[len(recorded) :], *book.dropped)
    } == set(ids)
    kept = book.takes
    book.check()
    assert book.takes == kept


def test_a_full_phrase_drops_a_mislabelled_take_first_and_keeps_each_day(book, takes):
    right, wrong = (read_with(book, takes[text][3]) for text in (FIRST, SECOND))
    ids = [book.correct(one, FIRST) for one in [*like(right, 11), wrong]]
    days = {ids[0]: "2020-01-01", ids[1]: "2020-01-02"}
    book._book.exemplars = [
        Exemplar(replace(one.record, date=days.get(one.record.id, one.record.date)), one.frames)
        for one in book._book.exemplars
    ]
    for one in like(right, 12, seed=1):
        book.correct(one, FIRST)
    assert book.dropped[0].id == ids[-1] and days.keys() <= {take.id for take in book.takes}


def test_correcting_a_recorded_clip_and_undoing_it_leaves_the_recording(book, takes):
    before = book.takes
    for text in (None, FIRST):
        book.remove_take(book.correct(read_with(book, takes[FIRST][0]), text))
        assert book.takes == before


def test_the_only_correction_of_a_grammar_can_be_undone(lips, reader):
    book = PhraseBook()
    id = book.correct(reader.read(lips), None)
    (book := PhraseBook(book.to_bytes())).remove_take(id)
    assert read_with(book, lips) == reader.read(lips)


def test_a_single_take_is_only_ever_suggested(takes):
    book = PhraseBook()
    book.add(FIRST, takes[FIRST][:1])
    result = read_with(book, takes[FIRST][1])
    assert (result.text, result.suggestion) == ("", FIRST)


def test_a_mislabelled_take_counts_for_little(book, takes):
    result = read_with(book, takes[THIRD][3])
    book.correct(like(result, 1)[0], FIRST)
    result = read_with(book, takes[THIRD][3])
    assert (result.text or result.suggestion) == THIRD and result.alternatives[0].share > 0.9


@pytest.mark.parametrize(("phrases", "each", "reopened"), [(45, 3, True), (26, 5, False)])
def test_a_book_outgrows_500_kb_sooner_than_lose_needed_or_new_takes(takes, phrases, each, reopened):
    book, sample = PhraseBook(), Recognizer().read(takes[FIRST][0]).sample
    for number in range(phrases):
        if reopened:
            book._book._recorded.clear()
        frames = np.random.default_rng(number).integers(-7, 8, (each, *sample.frames.shape), np.int8)
        book._book.add(f"phrase {number}", [("", replace(sample, frames=one)) for one in frames])
    assert len(book.to_bytes()) > 500_000 and not book.dropped


def test_a_phrase_with_no_counterpart_in_the_book_is_told_to_record_one(book):
    phrases = ["Lights on!", "TV on", "tv OFF", "Shut the door", "Open the door", "Yes", "Call the nurse"]
    assert list(missing_counterparts(phrases)) == [("Lights on!", "Lights off!"), ("Yes", "No")]
    book.rename(FIRST, "Volume up")
    assert "Record 'Volume down' too, so that it is not taken for 'Volume up'." in book.check().advice


def test_a_version_2_book_with_corrections_opens_whole_and_reads_no_worse():
    book, commands = PhraseBook(CORRECTED), DEMO_CLIPS / "commands"
    kinds = Counter((take.text is None, take.source) for take in book.takes)
    assert kinds == {
        (False, "recording"): 12,
        (False, "correction"): 2,
        (True, "recording"): 2,
        (True, "correction"): 1,
    }
    assert PhraseBook(book.to_bytes()).takes == book.takes
    reader = Recognizer(prompt=CORRECTED)
    # Its release read the first six, and rejected the other two.
    assert all(
        reader.read(commands / "test" / name).text == text for name, text in rows_of(commands / "test")[:6]
    )
    assert not any(reader.read(commands / "other" / name).text for name, _ in rows_of(commands / "other"))


def test_a_new_book_carries_over_corrections_and_other_speech_but_no_recordings(takes):
    earlier, book = load_prompt(CORRECTED), PhraseBook()
    book.add(earlier.header.phrases[0], takes[FIRST][:3])
    before = len(book.takes)
    assert len(book._book.left_behind(earlier)) == 1
    book._book.carry_over(earlier)
    assert len(book.takes) == before + 4 and book.phrases == earlier.header.phrases[:1]
    assert {take.id for take in book.takes[3:]} < {take.record.id for take in Book(earlier).exemplars}


def test_one_clip_under_two_phrases_gets_two_ids(takes):
    book = PhraseBook()
    book.add("A", takes[FIRST][:1])
    book.add("B", takes[FIRST][1:2])
    book.remove("A")
    book.add("C", takes[FIRST][1:2])
    assert len({take.id for take in book.takes}) == 2
