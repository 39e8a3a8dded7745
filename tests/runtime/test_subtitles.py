import re

from hypothesis import given
from hypothesis import strategies as st

from vsr_sdk import Transcript, Word, to_srt, to_vtt


def spoken(words, text=None, start=3599.0):
    timed = tuple(Word(word, start + 0.3 * at, start + 0.3 * at + 0.25, 1.0) for at, word in enumerate(words))
    return Transcript(text or " ".join(words), 1.0, timed)


def test_both_formats_are_written_as_players_read_them():
    result = spoken(["lights", "on"], "Lights on!")
    assert to_srt(result) == "1\n00:59:59,000 --> 01:00:00,000\nLights on!\n"
    assert to_vtt(result) == "WEBVTT\n\n00:59:59.000 --> 01:00:00.000\nLights on!\n"
    assert (to_srt(Transcript()), to_vtt(Transcript())) == ("", "WEBVTT\n")


def test_a_phrase_stays_text():
    result = spoken(["a"], "<b>a</b> & {\\an8}\n\n2\n00:00 --> 00:01")
    for subtitles in (to_srt(result), to_vtt(result).removeprefix("WEBVTT\n\n")):
        assert subtitles.count("-->") == 1 and "<b>" not in subtitles and "\n\n" not in subtitles
    assert "{\\" not in to_srt(result) and "&lt;b&gt;" in to_vtt(result)


@given(st.lists(st.text("abc", min_size=1, max_size=14), min_size=1, max_size=60))
def test_long_speech_is_cut_into_short_cues_that_keep_every_word_in_order(words):
    cues = [cue.splitlines() for cue in to_srt(spoken(words)).split("\n\n")]
    assert " ".join(line for cue in cues for line in cue[2:]).split() == words
    assert all(len(cue) <= 4 and max(map(len, cue)) <= 42 for cue in cues)
    times = [time for cue in cues for time in re.findall(r"[\d:,]+", cue[1])]
    assert times == sorted(times)
