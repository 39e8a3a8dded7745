import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_decoding import LETTERS, by_ctc, noise, spikes
from test_grammar import RULES

from helpers import ENROLL, GRID_GRAMMAR, labelled_folder, rows_of, without_the_held_out_check
from vsr_runtime.decoding.beam_search import beam_search
from vsr_runtime.decoding.decoder import decoder_for
from vsr_runtime.decoding.prefix import SearchSpace
from vsr_runtime.decoding.token_graph import TokenGraph
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.ngram_lm import NgramLm, count_sequences
from vsr_sdk import LabelError, LipClip, Recognizer
from vsr_train.enrolment import run as enrolment
from vsr_train.enrolment.target import find_target
from vsr_train.enrolment.tuning import TuningSettings
from vsr_train.enrolment.user_text import MAX_TEXT_BYTES, read_user_text, script_ngrams

SENTENCES = st.lists(
    st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=4), min_size=1, max_size=6
)


def torn_between(one, other, share=0.4):
    return Encoding(
        np.logaddexp(spikes(one).log_probs + np.log(share), spikes(other).log_probs + np.log(1 - share))
    )


@given(RULES, SENTENCES, st.integers(0, 1000))
def test_the_search_adds_each_words_score_once_however_it_is_spelled(rule, said, seed):
    grammar, log_probs = Grammar(rule[0]), noise(14, seed)
    space = SearchSpace(LETTERS, TokenGraph(grammar, LETTERS)).with_lm(count_sequences(said), 1.0)
    found = {one.tokens: one.log_prob for one in beam_search(log_probs.numpy(), space, beam=1000)}
    for words in rule[1]:
        marked, tokens = ("<", *words), LETTERS.encode(words)
        bonus = sum(
            space.habits.score(marked[: index + 1][-2:], word, len(choices), whole=True)
            for index, (word, choices) in enumerate(zip(words, grammar.choices(words), strict=True))
        )
        assert found.get(tuple(tokens), -np.inf) == pytest.approx(
            by_ctc(log_probs, [tokens])[0] + bonus, abs=1e-3
        )


@given(SENTENCES, st.sampled_from([("<",), ("a",), ("<", "b"), ("a", "ab")]))
def test_habits_only_move_probability_between_choices_and_leave_each_a_fifth(said, history):
    habits = NgramLm(count_sequences(said), None)
    ratios = [math.exp(habits.score(history, word, 4, whole=True)) for word in ("a", "b", "ab", "never")]
    assert sum(ratios) == pytest.approx(4) and min(ratios) > 0.2


def test_a_habit_settles_a_doubt_and_yields_to_clear_lips():
    plain = decoder_for("ctc", LETTERS, Grammar("(go|stop) (a|b)"))
    with_lm = plain.with_lm(count_sequences([("go", "a")] * 9 + [("stop", "b")] * 9))
    doubtful = torn_between("..Go..A..", "..Go..B..")
    assert (plain.decode(doubtful).text, with_lm.decode(doubtful).text) == ("go b", "go a")
    assert with_lm.decode(spikes("..Go..B..")).text == "go b"


def test_without_a_grammar_the_users_own_word_beats_its_look_alike():
    plain, doubtful = decoder_for("ctc", LETTERS, None), torn_between(".Hi.Maya.", ".Hi.Baya.", 0.1)
    with_lm = plain.with_lm(count_sequences([("thanks", "maya")]))
    assert (plain.decode(doubtful).text, with_lm.decode(doubtful).text) == ("hi baya", "hi maya")
    assert with_lm.decode(spikes(".Hi.Tom.")).text == "hi tom"


def test_a_text_counts_the_same_however_it_was_saved(tmp_path):
    (tmp_path / "clean.txt").write_text("call maya\nroom two\n")
    (tmp_path / "saved.txt").write_bytes("\r\n  Call MAYA!  Room 2.\r\n\r\ncafé =\r\n".encode("utf-8-sig"))
    assert read_user_text(tmp_path / "saved.txt", LETTERS) == read_user_text(tmp_path / "clean.txt", LETTERS)
    for content, message in (("日本語", "no word here"), ("a " * MAX_TEXT_BYTES, "limit of 5 MB")):
        (tmp_path / "bad.txt").write_text(content, encoding="utf-8")
        with pytest.raises(LabelError, match=message):
            read_user_text(tmp_path / "bad.txt", LETTERS)


def test_only_a_script_with_real_habits_gives_any(enroll_takes):
    grammar, rng = Grammar(GRID_GRAMMAR), np.random.default_rng(0)

    def habits(sentences):
        return script_ngrams([replace(enroll_takes[0], words=words) for words in sentences], grammar, LETTERS)

    varied = [grammar.sample(rng) for _ in range(30)]
    assert not habits(varied)
    assert not habits([("bin", "blue", *words[2:]) for words in varied])
    assert habits(varied[:6] * 5)


@without_the_held_out_check()
def test_a_large_text_travels_in_the_prompt_within_its_size_and_sways_the_reader(
    tmp_path, test_takes, monkeypatch
):
    monkeypatch.setattr(enrolment, "_USUAL_BYTES", 15_000)
    take, rng = test_takes[0], np.random.default_rng(0)
    others = [" ".join("".join(rng.choice(list("abcdefgh"), 6)) for _ in range(5)) for _ in range(2000)]
    (tmp_path / "mine.txt").write_text("\n".join([take.text] * 500 + others))
    clips, settings = (
        labelled_folder(tmp_path / "clips", rows_of(ENROLL)[:5]),
        TuningSettings(1, rate_scale=0),
    )
    job = enrolment.EnrolmentJob(
        clips, find_target(method="add"), settings=settings, text=tmp_path / "mine.txt"
    )
    report = enrolment.enroll(job, tmp_path / "alice.npz")
    assert report.size <= 15_000 and 500 < report.habits == len(load_prompt(report.path).header.habits) < 5000
    reader, clip = Recognizer(prompt=report.path, free=True), LipClip(take.crops)
    right = [len(set(one.read(clip).text.split()) & set(take.words)) for one in (reader, reader.unadapted())]
    assert right[0] > right[1]
