import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from vsr_runtime.text.normalisation import spoken_words


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("Call 911!", "call nine one one"),
        ("(020) 555-0134", "zero two zero five five five zero one three four"),
        ("90210", "nine zero two one zero"),
        ("105 of 25000", "one hundred and five of twenty five thousand"),
        ("1999, 1905, 2024", "nineteen ninety nine nineteen oh five twenty twenty four"),
        ("1,999", "one thousand nine hundred and ninety nine"),
        ("the 1990s and '80s", "the nineteen nineties and eighties"),
        ("7:05 or 07:30", "seven oh five or seven thirty"),
        ("7:00 PM, 7:15am, 14:00", "seven pm seven fifteen am fourteen hundred"),
        ("$1, \u00a35.50, \u20ac2.5 million", "one dollar five pounds fifty two point five million euros"),
        ("-3% or 2 million", "minus three percent or two million"),
        ("5-10", "five ten"),
        ("stop.5 more", "stop five more"),
    ],
)
def test_numbers_get_their_usual_reading(text, spoken):
    assert spoken_words(text) == tuple(spoken.split())


@given(
    st.lists(st.sampled_from([*"0159:.,-$%s ", "00", "19", "th", "pm", " million"]), max_size=14).map("".join)
)
def test_no_digit_is_left_and_the_words_are_stable(text):
    words = spoken_words(text)
    assert not any(map(str.isdigit, "".join(words))) and spoken_words(" ".join(words)) == words


@given(st.text(st.characters() | st.sampled_from("15-$' a\u200b\u0301")))
@example("e\u200b\u0301 \u0149 \u1fef \u03aa\u0301")
def test_normalising_any_text_again_changes_nothing(text):
    words = spoken_words(text)
    assert spoken_words(" ".join(words)) == words
    assert all(spoken_words(word) == (word,) for word in words)
