import warnings
from dataclasses import replace

import numpy as np
import pytest

from helpers import FIXTURES, GRID_GRAMMAR, TEST
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_sdk import (
    EngineError,
    LipClip,
    PhraseBook,
    PromptError,
    Recognizer,
)

# Enrolled on two drawn clips: 03.mp4 as "Call the nurse", and 01.mp4 as "Lights on!".
VERSION_1 = FIXTURES / "v1/phrases.npz"
pytestmark = pytest.mark.filterwarnings("ignore:.*these phrases are in format version 1")


def test_a_version_1_prompt_says_once_that_enrolling_again_is_better(lips):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("default")
        for _ in range(2):
            Recognizer(prompt=VERSION_1).read(lips)
    assert ["Enrolling again is far better" in str(one.message) for one in said] == [True]


def test_a_version_1_phrase_is_read_at_another_pace_and_in_a_stream_and_other_speech_is_not(lips, frames):
    reader = Recognizer(prompt=VERSION_1)
    assert reader.read(LipClip(lips.crops[np.arange(90) * 75 // 90])).text == "Call the nurse"
    assert [update.text for update in reader.stream(frames) if update.final] == ["Call the nurse"]
    other = reader.read(TEST / "05.mp4")
    assert (other.text, other.reason, len(other.alternatives)) == ("", "no match", 2)


def test_the_caller_may_allow_some_version_1_phrases_or_add_a_grammar(lips):
    assert Recognizer(prompt=VERSION_1, phrases=["CALL the nurse."]).read(lips).text == "CALL the nurse."
    assert Recognizer(prompt=VERSION_1, phrases=["lights on"]).read(lips).reason == "no match"
    both = Recognizer(prompt=VERSION_1, phrases=["call the nurse"], grammar=GRID_GRAMMAR, reject=False)
    assert both.read(lips).text == "call the nurse" and both.read(TEST / "05.mp4").text.startswith("bin")


def test_version_1_phrases_and_engines_say_how_to_upgrade():
    with pytest.raises(PromptError, match="To upgrade, run `vsr-sdk enroll"):
        PhraseBook(VERSION_1)
    with pytest.raises(EngineError, match="Export it again"):
        PhraseBook(engine=FIXTURES / "v1/engine")


def test_version_1_templates_that_do_not_fit_their_phrases_are_refused():
    stored = load_prompt(VERSION_1)
    for change in ({"phrases": (7,) * 6}, {"lengths": (1,) * 6}, {"tokens": tuple(range(9, 63))}):
        header = replace(stored.header, templates=replace(stored.header.templates, **change))
        with pytest.raises(PromptError, match="damaged"):
            Recognizer(prompt=replace(stored, header=header).to_bytes())
