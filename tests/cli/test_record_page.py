"""The page in Chromium, by keyboard alone unless a test says otherwise."""

import numpy as np
import pytest

from browser import chromium
from helpers import cli
from socket_client import (
    COMMANDS,
    client,
    enrolled_clip,
    folder_of,
    frames_of,
    named,
    new_clip,
    record,
    serve,
    takes_of,
)
from vsr_runtime import extras
from vsr_runtime.decoding.verifier import Verifier
from vsr_runtime.text.labels import read_labels
from vsr_sdk import PhraseBook
from vsr_sdk.recording import recorder
from vsr_sdk.serving.address import opener

ESCAPE, HOME = "\ue00c", "\ue011"
MARKUP, WATER = "<img src=x>", "水をください"
VOICES = [
    {"name": "In the cloud", "lang": "ja-JP", "localService": False, "default": True},
    {"name": "Here", "lang": "en-GB", "localService": True, "default": False},
]


@pytest.fixture(autouse=True)
def the_lowest_sensitivity_only_suggests(monkeypatch):
    """So that a question comes up however sure the verifier is of the drawn speaker."""
    accepts, suggests = Verifier.accepts, Verifier.suggests
    monkeypatch.setattr(
        Verifier, "accepts", lambda self, chance: self.sensitivity > 0 and accepts(self, chance)
    )
    monkeypatch.setattr(
        Verifier,
        "suggests",
        lambda self, chance: suggests(self if self.sensitivity else Verifier({}), chance),
    )


def take(phrase, number):
    return frames_of(enrolled_clip(phrase, number))


def clips_in(folder):
    return {clip.path.name: (clip.text, clip.path.read_bytes()) for clip in read_labels(folder)[0]}


def corrections_in(prompt):
    return [one.text for one in PhraseBook(prompt).takes if one.source == "correction"]


def test_a_person_records_restarts_is_heard_confirms_and_keeps_it_all_through_another_enrolment(
    reader, tmp_path, monkeypatch
):
    monkeypatch.setattr(extras, "has", lambda *_: False)
    monkeypatch.setattr(recorder, "TALK_SECONDS", 6)
    users, talk = tmp_path / "users", frames_of(COMMANDS / "other/01.mp4")[8:-6]
    folder = users / "Ana María"
    with chromium(tmp_path) as page:
        page.resize(400, 700)
        with serve(reader, users, sentences=["bin blue at f two now"]) as server:
            page.open(server)
            page.shows("state", "Choose a user")
            page["user-name"].send_keys("Ana María\n")
            page.shows("main", "Add a phrase")
            page.rest(take(0, 0)[0])
            assert not page["obstacle"].text and page.in_view("camera") and page.in_view("phrase")
            for phrase in (MARKUP, WATER):
                page["phrase"].send_keys(phrase + "\n")
                page.shows("script", phrase)
            assert len(page.browser.find_elements("tag name", "img")) == 1
            assert page.focus == page["phrase"] and page.in_view("camera") and page.in_view("phrase")
            page.press(" ")
            for number in range(3):
                page.record(MARKUP, take(0, number))
                assert not page["enrol"].is_displayed()
                page.record(WATER, take(1, number), talk + talk[::-1] if number == 2 else None)
            page.shows("sentence", "The script is finished")
            assert page.focus.text == "Enrol" and "7 of 7" in page["count"].text
            assert not page["phrase"].get_attribute("value") and page.in_view("main")
            page.rest(frames_of(new_clip(0))[0])
            page.press(" ")
            page.shows("main", "Start listening")
            assert " of 6 right" in page["summary"].text and not page.faults()
            page.press(" ")
            page.shows("state", "Listening")

        recorded = clips_in(folder)
        assert (
            "2 phrases from 6 clips" in cli("enroll", "--video", folder, "--out", tmp_path / "a.npz").stdout
        )
        page.shows("state", "Not listening. The server has stopped")
        with serve(reader, users) as server:
            page.shows("state", "Listening")
            page.run("puppet.voices = arguments[0]", VOICES)
            page.say(frames_of(new_clip(0)))
            page.shows("pending", MARKUP)
            page["sensitivity"].send_keys(HOME)
            page.shows("sensitivity-hint", "Now 0:")
            page.say(frames_of(COMMANDS / "other/07.mp4"))
            page.shows("ignored", "Last ignored")
            assert page["pending"].text == MARKUP and page.in_view("pending") and MARKUP in page["log"].text
            assert page.run("return puppet.spoken") == [[MARKUP, "Here"]]

            page.browser.refresh()
            page.shows("pending", MARKUP)
            page.rest(frames_of(new_clip(1))[0])
            page.run("puppet.voices = arguments[0]", VOICES)
            page.shows("state", "Listening")
            assert page["sensitivity"].get_attribute("value") == "0"
            page.press_main("Acknowledge")
            page.shows("log", "acknowledged after")
            assert not page["pending"].text

            page.say(frames_of(new_clip(1)))
            page.shows("sentence", f"Did you mean “{WATER}”?")
            assert not page["pending"].text and not page.run("return puppet.tones")
            page.press_main("Yes")
            page.shows("notice", "Learned")
            assert page["pending"].text == WATER and corrections_in(folder / "prompt-1.npz") == [WATER]
            assert page.run("return puppet.tones") and not page.run("return puppet.spoken")
            assert not page.faults() and clips_in(folder) == recorded

            page["change-view"].send_keys("\n")
            page.shows("main", "Start listening")
            page.choose("Add: “Yes” and “No”")
            page.shows("sentence", "Yes")
            assert page.focus.text == "Start"
            folder_of(folder, takes_of("", "", "Yes", "No")[6:])
            page.shows("main", "Enrol")
            page.press(" ")
            page.shows("main", "Start listening")
            assert corrections_in(folder / "prompt-2.npz") == [WATER]
            page.press(" ")
            page.shows("state", "Listening")
            assert page["sensitivity"].get_attribute("value") == "0" and page["pending"].text == WATER
            assert MARKUP in page["log"].text
            loaded = page.run("return performance.getEntriesByType('resource').map(e => e.name)")
            assert loaded and all(address.startswith(server.address.page) for address in loaded)
            with client(server, "Ana María") as app:
                app.ask("options", sensitivity=0.5)
                read = [named(app.say(new_clip(phrase, take))) for phrase in range(3) for take in (0, 1)]
                assert read == [MARKUP, MARKUP, WATER, WATER, "Yes", "Yes"]


def test_a_suggestion_is_answered_by_lips_and_listening_resumes_after_each_break(reader, tmp_path):
    book, prompt = PhraseBook(), tmp_path / "users/ana.npz"
    for text, clip in takes_of("Nurse", "Water", "Yes", "No"):
        book.add(text, [clip])
    book.save(prompt)
    with serve(reader, prompt.parent) as server, client(server, "ana") as app, chromium(tmp_path) as page:

        def suggest():
            app.ask("settings", sensitivity=0)
            page.say(frames_of(new_clip(1)))
            page.shows("sentence", "Did you mean “Water”?")
            app.ask("settings", sensitivity=0.9)

        page.open(server)
        page.shows("name", "ana")
        page.rest(frames_of(new_clip(1))[0])
        page.shows("state", "Listening")
        assert page.run("return puppet.played") and page.run("return puppet.locks.length") == 1
        suggest()
        page.run("const stopped = performance.now(); performance.now = () => stopped")
        page.say(frames_of(new_clip(3)))
        page.until(lambda: not page["sentence"].text)
        page.run("delete performance.now")
        suggest()
        page.run("const now = performance.now.bind(performance); performance.now = () => now() + 16000")
        page.until(lambda: not page["sentence"].text)
        assert "None yet" in page["log"].text and not corrections_in(prompt)
        page.shows("state", "Listening")
        suggest()
        page.say(frames_of(new_clip(2)))
        page.shows("notice", "Learned")
        assert page["pending"].text == "Water" and corrections_in(prompt) == ["Water"]
        page.choose("Correct: Water")
        assert not page.faults()
        page.browser.find_element("css selector", "dialog input").send_keys("Open the window\n")
        page.shows("pending", "Open the window")
        assert "Open the window" in [line["text"] for line in app.ask("script")["lines"]]
        page.choose("Correct: Open the window")
        page.choose("It was no command")
        page.until(lambda: corrections_in(prompt) == [None])
        page.shows("undo", "Undo the correction")
        page["undo"].click()
        page.until(lambda: corrections_in(prompt) == ["Open the window"])

        hide = """Object.defineProperty(document, "hidden", { value: arguments[0], configurable: true });
            puppet.locks.forEach((lock) => (lock.released = true));
            document.dispatchEvent(new Event("visibilitychange"))"""
        page.run(hide, True)
        assert page.browser.title.startswith("NOT LISTENING")
        page.run(hide, False)
        page.shows("state", "Listening")
        assert page.run("return puppet.locks.at(-1).released") is False
        page.run("puppet.stalled = true")
        page.shows("state", "Not listening. The camera has stopped sending")
        page.run("puppet.stalled = false")
        page.shows("state", "Listening")
        page.run("puppet.error = 'NotFoundError'; puppet.track.stop()")
        page.shows("state", "Not listening. The camera was unplugged")
        plug_in = (
            "puppet.error = arguments[0]; navigator.mediaDevices.dispatchEvent(new Event('devicechange'))"
        )
        for error, words in (
            ("NotFoundError", "No camera was found"),
            ("NotReadableError", "is busy"),
            (None, "Listening"),
        ):
            page.run(plug_in, error)
            page.shows("state", words)
        page.rest(np.full_like(take(0, 0)[0], 128))
        page.shows("state", "Not listening. The face is lost")

        page["change-user"].send_keys("\n")
        page.choose("Erase: ana")
        page.choose("Erase everything")
        page.until(lambda: not page["user-list"].text)
        assert [path.name for path in prompt.parent.iterdir()] == [".address.json"]


def test_takes_are_edited_and_space_always_means_the_main_button(reader, tmp_path):
    folder = folder_of(tmp_path / "clips", [("Nurse", enrolled_clip(0, 0)), ("Nruse", enrolled_clip(0, 1))])
    before = clips_in(folder)
    with record(reader, folder, ["Nurse"]) as server, chromium(tmp_path) as page:
        page.open(server)
        page.shows("count", "1 of 4")
        page.rest(take(0, 2)[0])
        # The stream takes on the picture's size late, and that jump would pass for moving lips.
        page.until(lambda: page.run("return document.querySelector('video').videoWidth") == 288)
        page.shows("warning", "are good")
        page["hands-free"].click()
        page.press(" ")
        page.shows("main", "Done")
        page.press(" ")
        page.shows("message", "did not move")
        assert page.in_view("message")
        page.press(" ")
        page.shows("main", "Done")
        assert not page["message"].text
        page.say(take(0, 3))
        page.until(lambda: page.run("return puppet.queue.length == 0"))
        page.press(ESCAPE)
        page.shows("notice", "Cancelled")
        assert clips_in(folder) == before

        page.choose("Nurse: 1 of 3")
        page.choose("Play: Nurse")
        page.until(lambda: page.run("return document.querySelector('dialog video')?.currentTime > 0"))
        page.press(ESCAPE)
        page.until(lambda: page.focus == page["main"])  # the dialog hands it back a moment after closing
        page.choose("Retake: Nurse")
        page.shows("place", "In place of take-001.mp4")
        page.say(take(0, 2))
        page.until(lambda: page.run("return puppet.queue.length == 0"))
        page.press(" ")
        page.shows("undo", "Undo the retake")
        retaken = clips_in(folder)
        assert list(retaken) == ["take-002.mp4", "take-003.mp4"]
        for control, notice, clips in (("undo", "Undid", before), ("redo", "Redid", retaken)):
            page[control].click()
            page.shows("notice", f"{notice} the retake")
            page.press(" ")
            page.shows("main", "Done")
            page.press(ESCAPE)
            assert clips_in(folder) == clips
        assert not page.faults()

        page.choose("Move to a phrase: Nruse")
        page.choose("Nurse")
        page.shows("count", "2 of 4")
        page.choose("Rename: Nurse")
        page.focus.clear()
        page.browser.find_element("css selector", "dialog input").send_keys("Помогите\n")
        page.choose("Помогите: 2 of 3")
        page.choose("Delete: Помогите, take-003")
        page.shows("count", "1 of 4")
        assert [text for text, _ in clips_in(folder).values()] == ["Помогите"] and page.focus == page["main"]

        page.run("puppet.error = 'NotAllowedError'; puppet.track.stop()")
        page.shows("warning", "The camera is blocked")
        page.run("puppet.error = null")
        page.shows("main", "Try the camera again")
        page.press(" ")
        page.shows("warning", "are good")
        page.until(lambda: not page["notice"].text)


def test_the_camera_starts_with_the_page_and_a_take_waits_for_its_pictures(reader, tmp_path):
    with record(reader, tmp_path / "clips", ["Nurse"]) as server, chromium(tmp_path) as page:
        stopped_clock = "performance.now = () => window.clock ?? 0"
        page.browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": stopped_clock})
        page.open(server)
        page.rest(take(0, 0)[0])
        page.shows("warning", "are good")
        page.run("puppet.stalled = true; window.clock = 3000")
        page.shows("warning", "The camera has stopped sending")
        page.press(" ")
        page.shows("cue", "Rest your lips")
        page.run("puppet.stalled = false")
        page.record("Nurse", take(0, 0))


def test_the_browsers_own_camera_gives_a_take(reader, tmp_path):
    """A busy computer drops frames, and the page then asks again by itself."""
    frames = [*[take(0, 0)[0]] * 25, *take(0, 0), *[take(0, 0)[-1]] * 60]
    with record(reader, tmp_path / "clips", ["Nurse"]) as server, chromium(tmp_path, frames) as page:
        with opener(tmp_path / "clips", server.address) as url:
            page.browser.get(url)
            page.shows("main", "Start")
        page.until(lambda: page["crop"].is_displayed() and "are good" in page["warning"].text)
        page.press(" ")
        page.shows("notice", "Saved")
    assert read_labels(tmp_path / "clips")[0][0].text == "Nurse"
