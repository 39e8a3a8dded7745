from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctc_reference import LETTERS, ctc_log_probs, noise, spikes
from random_grammars import RULES
from vsr_runtime.decoding.alignment import align_tokens
from vsr_runtime.decoding.beam_search import beam_search
from vsr_runtime.decoding.ctc_prefix import CtcPrefixes
from vsr_runtime.decoding.decoder import decoder_for
from vsr_runtime.decoding.prefix import SearchSpace
from vsr_runtime.decoding.token_graph import TokenGraph
from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_sdk import GrammarError


@given(RULES, st.integers(1, 14), st.integers(0, 1000))
def test_a_wide_search_gives_every_sentence_its_exact_ctc_probability(rule, frames, seed):
    log_probs, texts = noise(frames, seed), [LETTERS.encode(words) for words in rule[1]]
    exact = {
        tuple(text): score
        for text, score in zip(texts, ctc_log_probs(log_probs, texts), strict=True)
        if np.isfinite(score)
    }
    found = beam_search(log_probs, SearchSpace(LETTERS, TokenGraph(Grammar(rule[0]), LETTERS)), beam=1000)
    assert {one.tokens: one.log_prob for one in found if one.is_whole} == pytest.approx(exact, abs=1e-3)
    assert [one.log_prob for one in found] == sorted((one.log_prob for one in found), reverse=True)


@given(st.lists(st.integers(1, 2), min_size=1, max_size=4), st.integers(1, 5), st.integers(0, 1000))
def test_a_prefix_has_the_probability_of_all_texts_that_start_with_it(prefix, frames, seed):
    log_probs = noise(frames, seed, tokens=3)
    texts = [[*prefix, *rest] for size in range(5) for rest in product((1, 2), repeat=size)]
    state, first = CtcPrefixes.empty(log_probs), np.array([0])
    for token in prefix:
        starting = state.starting_with(first, np.array([token]))[0]
        state = state.extended(first, np.array([token]))
    exact = ctc_log_probs(log_probs, texts)
    assert starting == pytest.approx(np.logaddexp.reduce(exact), abs=1e-4)
    assert state.whole[0] == pytest.approx(exact[0], abs=1e-4)


def test_a_short_phrase_list_loses_no_phrase_to_the_beam():
    phrases = ["lights on", "call the nurse", "stop", "open the door", "thank you", "i need water"]
    graph, texts = TokenGraph(Grammar(phrases=phrases), LETTERS), [LETTERS.encode(p.split()) for p in phrases]
    log_probs = noise(60, 0)
    losses = -ctc_log_probs(log_probs, texts)
    found = [
        -one.log_prob for one in beam_search(log_probs, SearchSpace(LETTERS, graph), beam=1) if one.is_whole
    ]
    assert found == pytest.approx(sorted(losses.tolist()), abs=1e-2)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=5), st.integers(0, 1000))
def test_alignment_gives_each_token_frames_of_its_own_in_order(tokens, seed):
    frames = align_tokens(noise(12, seed), tokens)
    assert (frames[:, 1] > frames[:, 0]).all() and frames.max() <= 12
    assert (frames[1:, 0] - frames[:-1, 1] >= (np.diff(tokens) == 0)).all()


def test_greedy_decoding_spells_words_and_times_them():
    result = decoder_for("ctc", LETTERS, None).decode(spikes("....Hii..Al.l...."))
    assert [(w.word, w.start, w.end) for w in result.words] == [("hi", 0.12, 0.32), ("all", 0.32, 0.56)]


def test_a_grammar_corrects_the_spelling_and_a_phrase_comes_back_as_written():
    decoder = decoder_for("ctc", LETTERS, Grammar("(bin|lay) blue [please]", ["Call Dr. No!"]))
    assert decoder.decode(spikes("..Pin.Blu....")).text == "bin blue"
    assert decoder.decode(spikes("..Cal.l.Dr.No.")).text == "Call Dr. No!"


def test_confidence_falls_on_the_ambiguous_word():
    result = decoder_for("ctc", LETTERS, Grammar("go (a|b)")).decode(spikes("..Go..C.."))
    assert [round(word.confidence, 1) for word in result.words] == [1.0, 0.5]


def test_a_sentence_that_breaks_off_is_told_from_a_whole_one_and_from_one_that_may_go_on():
    decoder = decoder_for("ctc", LETTERS, Grammar("go left [now]"))
    states = [decoder.decode(spikes(said)) for said in ("..Go.......", "..Go.Left..", "..Go.Left.Now..")]
    assert [(one.start is not None, one.may_go_on) for one in states] == [
        (True, True),
        (False, True),
        (False, False),
    ]


def test_accents_are_folded_for_spelling_and_come_back_as_written():
    result = decoder_for("ctc", LETTERS, Grammar(phrases=["Tengo náuseas", "no"])).decode(
        spikes(".Tengo.Nauseas.")
    )
    assert (result.text, result.words[1].word) == ("Tengo náuseas", "náuseas")


@pytest.mark.parametrize("pair", [("sí", "si"), ("1/2 cup", "1-2 cup")])
def test_two_texts_that_would_be_spelled_alike_are_named(pair):
    with pytest.raises(GrammarError, match=f"'{pair[0]}' and '{pair[1]}'"):
        decoder_for("ctc", LETTERS, Grammar(phrases=pair))


def test_silence_is_not_forced_into_the_grammar():
    assert decoder_for("ctc", LETTERS, Grammar("yes|no")).decode(spikes("." * 30)).text == ""


def test_a_classifier_picks_among_the_allowed_words():
    words, log_probs = (
        Tokenizer.of_words(["no", "stop", "yes"], blank=False),
        Encoding(np.log([[0.1, 0.6, 0.3]])),
    )
    assert decoder_for("class", words, None).decode(log_probs).text == "stop"
    result = decoder_for("class", words, Grammar(phrases=["Yes!", "No"])).decode(log_probs)
    assert (result.text, result.share) == ("Yes!", pytest.approx(0.75))
    with pytest.raises(GrammarError, match="'maybe' is not one of the words"):
        decoder_for("class", words, Grammar("maybe"))


def test_scores_count_errors_and_where_they_fall():
    result = score([("a", "b", "c"), ("d", "e", "f")], [("a", "x", "c"), ("d", "e", "f")])
    assert (result.wer.errors, result.wer.total, result.cer.errors, result.cer.total) == (1, 6, 1, 10)
    assert (result.wer.low, result.wer.high) == (0, pytest.approx(0.564, abs=1e-3))
    assert score([("a",) * 6] * 20, [("a",) * 6] * 20).wer.high == pytest.approx(0.031, abs=1e-3)
    assert result.errors_by_position == (0, 1, 0)
