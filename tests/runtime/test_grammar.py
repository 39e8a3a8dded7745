from itertools import accumulate, pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from vsr_runtime.text.grammar import MAX_WORDS, Grammar
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.phrase_file import read_phrases
from vsr_sdk import GrammarError, Recognizer


def _combinations(rules):
    pairs = st.tuples(rules, rules)
    return st.one_of(
        pairs.map(lambda p: (f"{p[0][0]} {p[1][0]}", {a + b for a in p[0][1] for b in p[1][1]})),
        pairs.map(lambda p: (f"({p[0][0]} | {p[1][0]})", p[0][1] | p[1][1])),
        rules.map(lambda rule: (f"[{rule[0]}]", rule[1] | {()})),
    )


# A rule's text, with every sentence that it stands for.
RULES = st.recursive(
    st.sampled_from(["a", "b", "ab"]).map(lambda w: (w, {(w,)})), _combinations, max_leaves=5
)


@given(RULES)
def test_a_grammar_accepts_exactly_its_sentences(rule):
    grammar = Grammar(rule[0])
    every = [words for length in range(6) for words in product(["a", "b", "ab"], repeat=length)]
    assert {words for words in every if grammar.accepts(words)} == rule[1]
    assert grammar.sample(np.random.default_rng(0)) in rule[1]


@given(st.text("ab ()[]|\n#*1é", max_size=25))
def test_any_text_parses_or_gets_a_grammar_error(text):
    try:
        grammar = Grammar(text)
    except GrammarError:
        return
    assert grammar.accepts(grammar.sample(np.random.default_rng(0)))


def test_choices_are_the_words_that_could_stand_in_each_place():
    choices = Grammar("(bin|lay) [blue] now").choices(["lay", "blue", "now"])
    assert choices == [{"bin", "lay"}, {"blue", "now"}, {"now"}]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("go\n(left|right", "line 2.*never closed"),
        ("left]", "closes nothing"),
        ("# only a note", "nothing to say"),
        *[(rule, "not part of the grammar") for rule in ("go left*", "[0-9]", "(a|b)?", "(blue, red)")],
        ("(" * 60 + "a" + ")" * 60, "nest deeper"),
        pytest.param("a " * (MAX_WORDS + 1), "over the limit", id="long"),
    ],
)
def test_a_bad_grammar_is_explained(rules, message):
    with pytest.raises(GrammarError, match=message):
        Grammar(rules)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "# note\nLights on\n\nYes, please"),
        ("p.csv", '\ufeffLights on,,\r\n,,\r\n"Yes, please",,\r\n'),
        ("p.csv", "My commands\nId;Phrase;Note\n1;Lights on;often\n2;Yes, please;\n"),
    ],
)
def test_a_phrase_file_from_a_spreadsheet_reads_as_a_clean_one(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_phrases(tmp_path / name) == ["Lights on", "Yes, please"]


def test_a_phrase_table_with_several_unnamed_columns_is_refused(tmp_path):
    (tmp_path / "p.csv").write_text("1,lights on\n")
    with pytest.raises(GrammarError, match="line 1 has several columns"):
        read_phrases(tmp_path / "p.csv")


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("Bin BLUE, at F-2 now!", "bin blue at f two now"),
        ("It\u2019s the 21st", "it's the twenty first"),
        ("room 007 at 1,200", "room zero zero seven at one thousand two hundred"),
        ("'3.5'", "three point five"),
        ("-.5 at 3:00", "minus zero point five at three o'clock"),
    ],
)
def test_case_and_punctuation_do_not_matter_and_digits_are_spelled(text, spoken):
    assert spoken_words(text) == tuple(spoken.split())


@given(st.text(st.characters(max_codepoint=0x17F), max_size=30))
def test_spoken_words_are_stable(text):
    assert spoken_words(" ".join(spoken_words(text))) == spoken_words(text)


@given(st.lists(st.sampled_from(["a", "a b", "b b a", "c"]), min_size=1, max_size=6))
def test_sentences_in_a_row_are_told_apart(sentences):
    grammar, words = Grammar("a [b]\nb b a\nc"), " ".join(sentences).split()
    ends = list(accumulate(grammar.sentence_lengths(words), initial=0))
    assert ends[-1] == len(words) and len(ends) - 1 <= len(sentences)
    assert all(grammar.accepts(words[start:end]) for start, end in pairwise(ends))
    assert grammar.sentence_lengths([*words, "c", "b"]) == []


@pytest.mark.parametrize("name", ["grid.grammar", "my rules/lights.txt", r"C:\rules\lights.TXT"])
def test_a_file_name_is_not_taken_for_a_sentence(name):
    with pytest.raises(GrammarError, match="names a file"):
        Recognizer(grammar=name)


def test_a_rule_may_end_in_a_name_with_a_dot(reader):
    reader.with_options(grammar="open example.com")
    assert Grammar("open example.com").accepts(["open", "example", "com"])


@given(RULES, st.sets(st.sampled_from("abc")))
def test_a_grammar_splits_into_the_sentences_with_some_words_and_those_without(rule, words):
    grammar, having = Grammar(rule[0]), {one for one in rule[1] if words & set(one)}
    assert sorted(grammar.sentences_with(words)) == sorted(having)
    rest = grammar.without(words)
    assert {one for one in rule[1] if one and rest and rest.accepts(one)} == rule[1] - having - {()}


@given(RULES, st.lists(st.sampled_from("abc"), max_size=5))
def test_a_text_is_nearly_accepted_if_one_word_from_a_sentence(rule, words):
    assert Grammar(rule[0]).nearly_accepts(words) == any(
        Levenshtein.distance(words, one) <= 1 for one in rule[1]
    )
