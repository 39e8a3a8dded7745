import http.client
import json
import time
from collections import Counter

import cv2
import numpy as np
import pytest

from browser import chromium, serving
from helpers import CLIP, ENROLL, GRID_GRAMMAR, SAID, cli, rows_of, without_the_held_out_check, write_video
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import read_labels
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_sdk import VideoError
from vsr_sdk.recording.clip_folder import ClipFolder
from vsr_sdk.recording.script import covering, script_of
from vsr_sdk.recording.studio import Studio
from vsr_train.data.batches import AugmentationConfig
from vsr_train.enrolment import learner
from vsr_train.enrolment.tuning import TuningSettings


def test_the_script_covers_each_choice_of_the_grammar_evenly():
    grammar = Grammar(GRID_GRAMMAR)
    script = [text.split() for text in covering(grammar, 30)]
    assert all(map(grammar.accepts, script)) and covering(grammar, 40)[:30] == list(map(" ".join, script))
    for said, choices in zip(zip(*script, strict=True), grammar.choices(script[0]), strict=True):
        assert np.ptp([said.count(word) for word in choices]) <= 1
    assert Counter(covering(Grammar("[please] [stop]"), 6)).keys() <= {"please", "stop", "please stop"}


def test_phrases_come_in_rounds_and_one_that_cannot_be_spelled_is_refused(tmp_path):
    assert script_of(["Lights on", "stop", "lights  ON!"], Tokenizer(), 3) == ["Lights on", "stop"] * 3
    (tmp_path / "phrases.txt").write_text("café", encoding="utf-8")
    refusal = cli("record", "--out", tmp_path / "clips", "--phrases", tmp_path / "phrases.txt", status=1)
    assert "phrases.txt" in refusal.stderr and "'é'" in refusal.stderr


def test_takes_are_saved_as_they_come_replaced_by_retakes_and_found_again(tmp_path):
    script = ['Say "hi", Bob', "-5 degrees", 'Say "hi", Bob']
    folder = ClipFolder(tmp_path / "clips", script)
    for index, video in ((0, b"first"), (1, b"second"), (0, b"again")):
        folder.save(index, video)
    clips, left_out = read_labels(folder.path)
    assert [(clip.text, clip.path.read_bytes()) for clip in clips] == [
        (script[0], b"again"),
        (script[1], b"second"),
    ]
    assert not left_out and ",-5" not in (folder.path / "metadata.csv").read_text()
    assert ClipFolder(folder.path, script).takes == [clips[0].path, clips[1].path, None]


def test_a_label_file_of_the_users_own_stays_as_it_is(tmp_path):
    table = "My clips\nText;File_Name;Mood\nstop;take-001.mp4;calm\ngo;take-002.webm;lost\n"
    (tmp_path / "metadata.csv").write_text(table)
    (tmp_path / "take-001.mp4").write_bytes(b"mine")
    ClipFolder(tmp_path, ["stop", "wait"]).save(1, b"new")
    assert (tmp_path / "metadata.csv").read_text() == table
    assert {clip.text: clip.path.read_bytes() for clip in read_labels(tmp_path)[0]} == {
        "stop": b"mine",
        "wait": b"new",
    }


def test_an_unusable_take_is_refused_and_the_earlier_one_stays(reader, frames, tmp_path):
    studio = Studio(None, reader, tmp_path / "clips", [SAID])
    studio.save(0, CLIP.read_bytes())
    for video, cause in (
        (b"junk", "not a video"),
        (write_video(tmp_path / "a.mp4", frames[[0] * 20]).read_bytes(), "did not move"),
    ):
        with pytest.raises(VideoError, match=cause):
            studio.save(0, video)
    assert (tmp_path / "clips/take-001.mp4").read_bytes() == CLIP.read_bytes()


def test_the_preview_warns_of_bad_light_and_distance(reader, frames, tmp_path):
    def warning(picture):
        jpeg = cv2.imencode(".jpg", picture[..., ::-1])[1].tobytes()
        return Studio(None, reader, tmp_path, [SAID]).preview(jpeg)["warning"]

    assert warning(frames[0]) is None
    assert "light" in warning(frames[0] // 5)
    assert "closer" in warning(cv2.resize(frames[0], None, fx=0.5, fy=0.5))
    assert "face is lost" in warning(np.full_like(frames[0], 128))


def test_the_server_answers_its_own_page_alone(reader, tmp_path):
    with serving(Studio(None, reader, tmp_path / "clips", [SAID])) as server:

        def ask(path, body=None, **headers):
            connection = http.client.HTTPConnection(*server.server_address)
            connection.request(
                "POST" if body else "GET", path, body, {k.replace("_", "-"): v for k, v in headers.items()}
            )
            response = connection.getresponse()
            return response.status, response.read()

        state, take = server.root + "state", server.root + "take/0"
        assert server.server_address[0] == "127.0.0.1"
        assert json.loads(ask(state)[1])["script"] == [{"text": SAID, "done": False}]
        assert (
            ask("/state")[0] == ask("/")[0] == ask(state, Host=f"example.com:{server.server_port}")[0] == 403
        )
        assert ask(take, b"x", Origin="http://example.com")[0] == ask(take, b"x", Origin="null")[0] == 403
        assert ask(state, Sec_Fetch_Site="same-site")[0] == 403
        assert ask(server.root + "../../pyproject.toml")[0] == 404
        assert ask(take, b"x", Content_Length=str(1 << 40))[0] == 413
        assert ask(take, b"x")[0] == ask(server.root + "take/7", b"x")[0] == 422
    assert not (tmp_path / "clips").exists()


def test_a_user_records_enrols_and_tries_the_result_in_a_browser(reader, frames, tmp_path, monkeypatch):
    quick = TuningSettings(2, augmentation=AugmentationConfig(2))
    monkeypatch.setattr(learner, "TuningSettings", lambda: quick)
    rows, markup = rows_of(ENROLL)[:6], "<img src=x onerror=alert(1)>"
    script = [*(text for _, text in rows), SAID, markup]
    for index, (name, _) in enumerate(rows):
        ClipFolder(tmp_path / "clips", script).save(index, (ENROLL / name).read_bytes())
    studio = Studio(None, reader, tmp_path / "clips", script)
    with serving(studio) as server, chromium(frames, tmp_path) as page, without_the_held_out_check():

        def film(button, done):
            """A busy computer drops the camera's frames, and the page then asks for another take."""
            for _ in range(5):
                page.until(page[button].is_enabled)
                page[button].click()
                time.sleep(3)
                page[button].click()
                page.until(lambda: done() or page["message"].text)
                if done():
                    return
            pytest.fail(page["message"].text)

        page.browser.get(server.url)
        page.until(lambda: page["crop"].is_displayed() and "are good" in page["warning"].text)
        assert page["sentence"].text == SAID and "6 of 8" in page["count"].text
        film("record", lambda: "7 of 8" in page["count"].text)
        assert page["sentence"].text == markup and len(page.browser.find_elements("tag name", "img")) == 1
        assert read_labels(tmp_path / "clips")[0][-1].text == SAID
        page["enrol"].click()
        page.until(page["result"].is_displayed)
        assert "%" in page["before"].text and page["file"].text == str(tmp_path / "clips/prompt-1.npz")
        film("try", lambda: page["tried-after"].text)
        loaded = page.browser.execute_script(
            "return performance.getEntriesByType('resource').map(e => e.name)"
        )
        assert loaded and all(address.startswith(server.url) for address in loaded)
        assert [line for line in page.browser.get_log("browser") if line["source"] != "network"] == []
