import pytest

from browser import chromium
from helpers import SHARED, needs_real_video, rows_of
from socket_client import between_rests, client, folder_of, frames_of, record
from vsr_runtime.streaming.takes import checked_speech
from vsr_sdk import extract_lips

pytestmark = needs_real_video
PERSON = SHARED / "commands/p1"


def clips(folder, text):
    return [PERSON / folder / name for name, own in rows_of(PERSON / folder) if own == text]


def test_a_real_person_records_two_phrases_hands_free_and_each_is_heard_or_suggested(reader, tmp_path):
    phrases = ["stop navigation", "thank you"]
    with record(reader, tmp_path / "clips", phrases) as server, chromium(tmp_path) as page:
        page.open(server)
        page.shows("main", "Start")
        page.rest(frames_of(clips("enroll", phrases[0])[0])[0])
        page.until(page["crop"].is_displayed)
        page.press(" ")
        for number in range(3):
            for text in phrases:
                page.record(text, frames_of(clips("enroll", text)[number]))
        page.shows("sentence", "Just talk")
        page.press(" ")  # ending the talk at once skips it
        page.shows("sentence", "The script is finished")
        page.press(" ")
        page.shows("main", "Start listening")
        page.press(" ")
        page.shows("state", "Listening")
        for text in phrases:
            page.say(frames_of(clips("test", text)[0]))
            page.until(lambda text=text: text in page["log"].text or f"“{text}”?" in page["sentence"].text)


@pytest.mark.parametrize("name", ["006.mp4", "009.mp4"])
def test_a_real_pause_in_mid_phrase_does_not_end_the_take(reader, tmp_path, name):
    clip = SHARED / "commands/j2/enroll" / name
    with record(reader, tmp_path, ["Aku"]) as server, client(server) as app:
        assert app.take(between_rests(frames_of(clip)), text="Aku")["phase"] == "saved"
    whole, saved = (checked_speech(extract_lips(video)).moved for video in (clip, tmp_path / "take-001.mp4"))
    assert saved[1] - saved[0] > whole[1] - whole[0] - 0.3


def test_a_real_persons_same_words_under_two_phrases_are_named_as_alike(reader, tmp_path):
    same = clips("test", "thank you")
    takes = [*zip(["Thanks"] * 3 + ["Cheers"] * 3, same, strict=True)]
    takes += [("Stop", clip) for clip in clips("enroll", "stop navigation")]
    with (
        record(reader, folder_of(tmp_path, takes), ["Thanks", "Cheers", "Stop"]) as server,
        client(server) as app,
    ):
        assert app.settled()["alike"] == [["Thanks", "Cheers"]]
