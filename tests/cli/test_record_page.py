"""The recording page in Chromium, by keyboard alone."""

import numpy as np

from browser import chromium, folder_of, frames_of, serving, studio_of
from helpers import cli
from vsr_runtime import extras
from vsr_runtime.text.labels import read_labels
from vsr_sdk import Recognizer
from vsr_sdk.cli.commands.demo import DEMO_CLIPS
from vsr_sdk.recording import capture

COMMANDS, ESCAPE = DEMO_CLIPS / "commands", "\ue00c"
MARKUP = "<img src=x>"


def take(number, folder="enroll"):
    return frames_of(COMMANDS / folder / f"{number:02}.mp4")


def clips_in(folder):
    return {clip.path.name: (clip.text, clip.path.read_bytes()) for clip in read_labels(folder)[0]}


def test_a_user_types_phrases_records_hands_free_enrols_and_is_captioned(reader, tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "has", lambda *_: False)
    monkeypatch.setattr(capture, "TALK_SECONDS", 9)
    folder, talk = tmp_path / "clips", take(1, "other")[8:-6]
    with chromium(tmp_path) as page:
        with (
            studio_of(reader, folder, sentences=["bin blue at f two now"]) as studio,
            serving(studio) as server,
        ):
            page.resize(400, 700)
            page.open(server.url)
            page.rest(take(1)[0])
            assert "needs PyTorch" in page["obstacle"].text and page.focus == page["main"]
            for phrase in (MARKUP, "水をください"):
                page["phrase"].send_keys(phrase + "\n")
                page.shows("script", phrase)
            assert not page["obstacle"].text and len(page.browser.find_elements("tag name", "img")) == 1
            page["main"].send_keys(" ")
            for first, second in ((1, 6), (2, 7), (4, 8)):
                page.record(MARKUP, take(first))
                assert not page["enrol"].is_displayed()
                page.record("水をください", take(second), talk + talk[::-1] if second == 8 else None)
            page.shows("sentence", "The script is finished")
            assert page.focus.text == "Enrol" and page.in_view("main") and "7 of 7" in page["count"].text
            page.rest(take(2, "test")[0])
            recorded = clips_in(folder)

            page.press(" ")
            page.shows("main", "Try it live")
            summary = page["summary"].text
            assert " of 6 right" in summary and not page["detail-list"].is_displayed()
            page.press(" ")
            page.shows("place", "Live")
            page.say(take(2, "test"))
            page.shows("sentence", MARKUP)
            page.rest(np.full_like(talk[0], 128))
            page.shows("warning", "face is lost")
            assert MARKUP not in page["sentence"].text and page.in_view("warning")
            page["sensitivity"].send_keys("\ue014")
            page.shows("sensitivity-hint", "--sensitivity 0.55")
            prompt = (folder / "prompt-1.npz").read_bytes()
            page.choose("Correct")
            assert not page.faults()
            page.choose("It was no command")
            page.shows("captions", "Corrected")
            assert (folder / "prompt-1.npz").read_bytes() != prompt
            page["undo"].send_keys(" ")
            page.shows("notice", "Undid the correction")
            assert (folder / "prompt-1.npz").read_bytes() == prompt

            page.run("document.activeElement.blur()")
            for label in ("Try it live", "Stop captions"):
                page.press(" ")
                page.shows("main", label)
            assert clips_in(folder) == recorded and len(recorded) == 6
            loaded = page.run("return performance.getEntriesByType('resource').map(e => e.name)")
            assert loaded and all(address.startswith(server.url) for address in loaded)
            assert not page.faults()
        page.shows("message", "has stopped")
        assert page["sentence"].text == "Stopped" and page.in_view("message")

        with studio_of(reader, folder) as studio, serving(studio, server.server_port) as restarted:
            page.browser.refresh()
            assert page.run("return document.body.innerText").startswith("This address is out of date.")
            page.open(restarted.url)
            assert page["summary"].text == summary and page.focus.text == "Try it live"

    again = tmp_path / "again.npz"
    assert "2 phrases from 6 clips" in cli("enroll", "--video", folder, "--out", again).stdout
    assert Recognizer(prompt=again).read(COMMANDS / "test/02.mp4").text == MARKUP


def test_takes_are_edited_and_the_cameras_troubles_are_named(reader, tmp_path):
    takes = [("Nurse", COMMANDS / "enroll/01.mp4"), ("Nruse", COMMANDS / "enroll/02.mp4")]
    folder = folder_of(tmp_path / "clips", takes)
    before = clips_in(folder)
    with (
        studio_of(reader, folder, ["Nurse"]) as studio,
        serving(studio) as server,
        chromium(tmp_path) as page,
    ):
        page.resize(400, 700)
        page.open(server.url)
        page.rest(take(3)[0])
        page.shows("warning", "are good")
        page["hands-free"].send_keys(" ")
        page["main"].send_keys(" ")
        page.shows("main", "Done")
        page.press(" ")
        page.shows("message", "did not move")
        assert page.in_view("message")
        page.press(" ")
        page.shows("main", "Done")
        page.say(take(3))
        page.press(ESCAPE)
        page.shows("notice", "Cancelled")
        assert clips_in(folder) == before

        page.choose("Nurse: 1 of 3")
        page.choose("Play: Nurse")
        page.until(lambda: page.run("return document.querySelector('dialog video')?.currentTime > 0"))
        page.press(ESCAPE)
        page.choose("Retake: Nurse")
        page.shows("place", "In place of take-001.mp4")
        page.say(take(3))
        page.until(lambda: page.run("return puppet.queue.length == 0"))
        page.press(" ")
        page.shows("undo", "Undo the retake")
        assert list(clips_in(folder)) == ["take-002.mp4", "take-003.mp4"]
        page["undo"].send_keys(" ")
        page.shows("notice", "Undid the retake")
        assert clips_in(folder) == before and not page.faults()

        page.choose("Move to a phrase: Nruse")
        page.choose("Nurse")
        page.shows("count", "2 of 4")
        page.choose("Rename: Nurse")
        page.focus.clear()
        page.browser.find_element("css selector", "dialog input").send_keys("Помогите\n")
        page.choose("Помогите: 2 of 3")
        page.choose("Delete: Помогите, take-001")
        page.shows("count", "1 of 4")
        assert [text for text, _ in clips_in(folder).values()] == ["Помогите"] and page.focus == page["main"]
        (folder / "take-002.mp4").unlink()
        page.shows("count", "0 of 4")

        page.run("puppet.track.dispatchEvent(new Event('ended'))")
        page.shows("warning", "unplugged")
        for error, words in (
            ("NotFoundError", "No camera was found"),
            ("NotReadableError", "camera is busy"),
            ("NotAllowedError", "Allow it"),
            (None, "are good"),
        ):
            page.run("puppet.error = arguments[0]", error)
            page.shows("main", "Try the camera again")
            page.press(" ")
            page.shows("warning", words)


def test_the_browsers_own_camera_gives_a_take(reader, tmp_path):
    """A busy computer drops frames, and the page then asks again by itself."""
    frames = [*[take(1)[0]] * 20, *take(1), *[take(1)[-1]] * 30]
    with (
        studio_of(reader, tmp_path / "clips", ["Nurse"]) as studio,
        serving(studio) as server,
        chromium(tmp_path, frames) as page,
    ):
        page.open(server.url)
        page.until(lambda: page["crop"].is_displayed() and "are good" in page["warning"].text)
        page.press(" ")
        page.shows("notice", "Saved")
    assert read_labels(tmp_path / "clips")[0][0].text == "Nurse"
