from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import FIXTURES, GRID_GRAMMAR, TEST
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.phrases.templates import warped_distances
from vsr_sdk import LipClip, PromptError, Recognizer

# Enrolled on two drawn clips: 03.mp4 as "Call the nurse", and 01.mp4 as "Lights on!".
PROMPT = FIXTURES / "v1/phrases.npz"


@given(st.integers(1, 6), st.lists(st.integers(1, 6), min_size=1, max_size=3), st.integers(0, 99))
def test_warping_finds_the_cheapest_path(frames, lengths, seed):
    rng = np.random.default_rng(seed)
    query, takes = rng.uniform(-0.7, 0.7, (frames, 2)), rng.uniform(-0.7, 0.7, (len(lengths), 6, 2))

    @cache
    def cheapest(take, i, j):
        if i < 0 or j < 0:
            return 0 if i == j else np.inf
        cost = 1 - query[i] @ takes[take, j]
        return cost + min(
            cheapest(take, i - 1, j), cheapest(take, i, j - 1), cheapest(take, i - 1, j - 1) + cost
        )

    expected = [cheapest(take, frames - 1, size - 1) / (frames + size) for take, size in enumerate(lengths)]
    assert warped_distances(query, takes, np.array(lengths)) == pytest.approx(expected)


def test_a_phrase_is_read_at_another_pace_and_in_a_stream_and_other_speech_is_not(lips, frames):
    reader = Recognizer(prompt=PROMPT)
    assert reader.read(LipClip(lips.crops[np.arange(90) * 75 // 90])).text == "Call the nurse"
    assert [update.text for update in reader.stream(frames) if update.final] == ["Call the nurse"]
    other = reader.read(TEST / "05.mp4")
    assert (other.text, other.reason, len(other.alternatives)) == ("", "no match", 2)


def test_the_caller_may_allow_some_of_the_phrases_or_add_a_grammar(lips):
    assert Recognizer(prompt=PROMPT, phrases=["CALL the nurse."]).read(lips).text == "CALL the nurse."
    assert Recognizer(prompt=PROMPT, phrases=["lights on"]).read(lips).reason == "no match"
    both = Recognizer(prompt=PROMPT, phrases=["call the nurse"], grammar=GRID_GRAMMAR, reject=False)
    assert both.read(lips).text == "call the nurse" and both.read(TEST / "05.mp4").text.startswith("bin")


def test_templates_that_do_not_fit_their_phrases_are_refused():
    stored = load_prompt(PROMPT)
    for change in ({"phrases": (7,) * 6}, {"lengths": (1,) * 6}, {"tokens": tuple(range(9, 63))}):
        header = replace(stored.header, templates=replace(stored.header.templates, **change))
        with pytest.raises(PromptError, match="damaged"):
            Recognizer(prompt=replace(stored, header=header).to_bytes())
