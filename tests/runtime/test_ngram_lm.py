import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctc_reference import LETTERS, ctc_log_probs, log_softmax, noise, spikes
from helpers import CLIP, FIXTURES, PROMPT, cli
from random_grammars import RULES
from vsr_runtime.decoding.beam_search import beam_search
from vsr_runtime.decoding.decoder import decoder_for
from vsr_runtime.decoding.prefix import SearchSpace
from vsr_runtime.decoding.token_graph import TokenGraph
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.hotwords import Hotwords
from vsr_runtime.text.ngram_lm import NgramLm, count_sequences
from vsr_sdk import GrammarError, Recognizer, to_srt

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
    space = SearchSpace(LETTERS, TokenGraph(grammar, LETTERS)).with_lm(count_sequences(said))
    found = {one.tokens: one.log_prob for one in beam_search(log_probs, space, beam=1000)}
    for words in rule[1]:
        marked, tokens = ("<", *words), LETTERS.encode(words)
        bonus = sum(
            space.lm.score(marked[: index + 1][-2:], word, len(choices), whole=True)
            for index, (word, choices) in enumerate(zip(words, grammar.choices(words), strict=True))
        )
        assert found.get(tuple(tokens), -np.inf) == pytest.approx(
            ctc_log_probs(log_probs, [tokens])[0] + bonus, abs=1e-3
        )


@given(SENTENCES, st.sampled_from([("<",), ("a",), ("<", "b"), ("a", "ab")]))
def test_the_lm_only_moves_probability_between_choices_and_leaves_each_a_fifth(said, history):
    lm = NgramLm(count_sequences(said), None)
    ratios = [math.exp(lm.score(history, word, 4, whole=True)) for word in ("a", "b", "ab", "never")]
    assert sum(ratios) == pytest.approx(4) and min(ratios) > 0.2


def test_shallow_fusion_settles_a_near_tie_and_yields_to_clear_lips():
    plain = decoder_for("ctc", LETTERS, Grammar("(go|stop) (a|b)"))
    with_lm = plain.with_lm(count_sequences([("go", "a")] * 9 + [("stop", "b")] * 9))
    ambiguous = torn_between("..Go..A..", "..Go..B..")
    assert (plain.decode(ambiguous).text, with_lm.decode(ambiguous).text) == ("go b", "go a")
    assert with_lm.decode(spikes("..Go..B..")).text == "go b"


def test_without_a_grammar_the_users_own_word_beats_its_homophene():
    plain, ambiguous = decoder_for("ctc", LETTERS, None), torn_between(".Hi.Maya.", ".Hi.Baya.", 0.1)
    with_lm = plain.with_lm(count_sequences([("thanks", "maya")]))
    assert (plain.decode(ambiguous).text, with_lm.decode(ambiguous).text) == ("hi baya", "hi maya")
    assert with_lm.decode(spikes(".Hi.Tom.")).text == "hi tom"


def test_a_hotword_wins_a_close_call_and_never_replaces_plain_speech():
    decoder = decoder_for("ctc", LETTERS, None).with_lm(None, Hotwords(["Maya", "New Mork"], LETTERS))
    close = Encoding(log_softmax(0.55 * spikes(".Hi.Baya.").log_probs + 0.45 * spikes(".Hi.Maya.").log_probs))
    assert decoder_for("ctc", LETTERS, None).decode(close).text == "hi baya"
    assert decoder.decode(close).text == "hi maya"
    assert decoder.decode(spikes(".Hi.Mary.New.York.")).text == "hi mary new york"


@given(st.lists(st.sampled_from(["new", "york", "zoe", "in"]), max_size=8))
def test_hotwords_are_respelled_and_every_other_word_stays(words):
    runs = list(Hotwords(["New York", "NEW", "Zoë"], LETTERS).runs_in(words))
    assert [index for first, end, _ in runs for index in range(first, end)] == list(range(len(words)))
    expected = " ".join(words).replace("new york", "New York").replace("new", "NEW").replace("zoe", "Zoë")
    assert " ".join(text for *_, text in runs) == expected


def test_a_reader_returns_hotwords_as_written_and_subtitles_get_sentence_case(lips, tmp_path):
    plain = Recognizer(prompt=PROMPT, free=True)
    result = plain.with_options(hotwords=["Again"]).read(lips)
    assert result.text.endswith(" Again") and result.words[-1].word == "Again" and result.text[0].islower()
    assert result.text.capitalize().replace("again", "Again") in to_srt(result).replace("\n", " ")
    (tmp_path / "names.txt").write_text("AGAIN\n水")
    assert (
        "names.txt: the hotword '水'"
        in cli("read", CLIP, "--free", "--hotwords", tmp_path / "names.txt", status=1).stderr
    )
    with pytest.raises(GrammarError, match="must be a list"):
        plain.with_options(hotwords="Again")


def test_a_text_is_added_to_a_prompt_without_clips_and_all_else_stays(tmp_path):
    (tmp_path / "mine.txt").write_text("Ring Maya. Ring Maya!")
    cli(
        "enroll",
        "--text",
        tmp_path / "mine.txt",
        "--resume",
        FIXTURES / "v1/phrases.npz",
        "--out",
        tmp_path / "new.npz",
    )
    before, after = load_prompt(FIXTURES / "v1/phrases.npz"), load_prompt(tmp_path / "new.npz")
    assert after.header.habits["ring maya"] == after.header.habits["call the nurse"] == 2
    assert (
        after.network == before.network
        and Recognizer(prompt=tmp_path / "new.npz").read(CLIP).text == "Call the nurse"
    )
