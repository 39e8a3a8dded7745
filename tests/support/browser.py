"""The recording page's server, and headless Chromium with clips as its camera."""

import base64
import shutil
import threading
import time
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from vsr_runtime.vision.video import read_video
from vsr_sdk.recording.clip_folder import ClipFolder
from vsr_sdk.recording.project import Project
from vsr_sdk.recording.server import RecordingServer
from vsr_sdk.recording.studio import Studio


def studio_of(reader, folder, phrases=(), sentences=(), takes=3, rules=None):
    project = Project(folder, sentences, takes, rules)
    if phrases:
        project.follow_file(phrases)
    return closing(Studio(None, reader, project))


def settled(studio):
    """The state, once the work in the background is over."""
    studio.act("state")
    while (state := studio.act("state"))["reviewing"] or state["enrolment"]["running"]:
        time.sleep(0.02)
    return studio.act("state")


def folder_of(folder, takes):
    """As the page would have left it, from (text, clip) pairs."""
    for text, clip in takes:
        ClipFolder(folder).add(text, clip)
    return folder


@contextmanager
def serving(studio, port=0):
    with RecordingServer(studio, port) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def filmed(frames):
    """With a sensor's noise, without which a face at rest would pass for a frozen camera."""
    noise = np.random.default_rng(0).normal(0, 2, (7, *frames[0].shape[:2], 1)).round().astype(np.int16)
    return [(frame + noise[at % 7]).clip(0, 255).astype(np.uint8) for at, frame in enumerate(frames)]


def glide(start, end, steps=10):
    """From one clip to the next with no cut, which would pass for moving lips."""
    return [cv2.addWeighted(start, 1 - step / steps, end, step / steps, 0) for step in range(steps)]


@cache
def frames_of(clip):
    return list(read_video(clip))


def jpegs(frames):
    encoded = (
        cv2.imencode(".jpg", frame[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1] for frame in filmed(frames)
    )
    return [base64.b64encode(jpeg).decode() for jpeg in encoded]


@contextmanager
def chromium(folder, frames=None):
    """The browser's own fake camera loops `frames`. Without them, the camera is a puppet: see `Page.say`."""
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for argument in (
        *("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--disable-gpu", "--window-size=1150,900"),
        *("--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"),
        f"--use-file-for-fake-video-capture={folder / 'camera.y4m'}",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
    ):
        options.add_argument(argument)
    if frames is not None:
        _write_camera(folder / "camera.y4m", filmed(frames))
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        if frames is None:
            puppet = Path(__file__).with_name("puppet_camera.js").read_text()
            browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": puppet})
        yield Page(browser)


def _write_camera(path, frames):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("rawvideo", 25)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))


class Page:
    def __init__(self, browser):
        self.browser = browser

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def open(self, url):
        self.browser.get(url)
        self.shows("count", "recorded")

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    @property
    def focus(self):
        return self.browser.switch_to.active_element

    def press(self, *keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def choose(self, label):
        """Presses Enter on the control whose name, as a screen reader gives it, starts so."""
        find = """const all = document.querySelectorAll(document.querySelector('dialog[open]') ? 'dialog *' :
        '*');
            const one = [...all].find((one) => one.getAttribute('aria-label')?.startsWith(arguments[0]));
            one?.focus();
            return one === document.activeElement"""
        self.until(lambda: self.run(find, label))
        self.press("\n")

    def rest(self, frame):
        self._show([], [frame] * 3)

    def say(self, frames, then=None):
        """Once. The puppet then rests, or loops `then`."""
        said = [*glide(self._resting, frames[0]), *frames]
        if then is None:
            self._show(said, [frames[-1]] * 3)
        else:
            self._show([*said, *[frames[-1]] * 45], then)

    def _show(self, frames, loop):
        self._resting = loop[-1]
        self.run("return puppet.show(...arguments)", frames and jpegs(frames), jpegs(loop))

    def shows(self, name, text):
        self.until(lambda: text in self[name].text)

    def until(self, condition, seconds=60):
        from selenium.common import TimeoutException
        from selenium.webdriver.support.wait import WebDriverWait

        try:
            WebDriverWait(self.browser, seconds, 0.05).until(lambda _: condition())
        except TimeoutException:
            pytest.fail(f"{self.run('return document.body.innerText')}\n{self.browser.get_log('browser')}")

    def record(self, text, frames, then=None):
        """Says one take when the page asks for it, and waits for the verdict."""
        self.shows("sentence", text)
        self.shows("cue", "Say it now")
        before = self["count"].text
        self.say(frames, then)
        self.until(lambda: self["count"].text != before or self["message"].text)
        assert not self["message"].text

    def faults(self):
        """Controls that are unnamed or under 44 px, anything too wide, and the console's complaints."""
        small = """return [...document.querySelectorAll('button, summary, input')]
            .map((one) => one.type === 'checkbox' ? one.closest('label') : one)
            .filter((one) => one.checkVisibility())
            .filter((one) => Math.min(one.offsetWidth, one.offsetHeight) < 44
                || !(one.textContent.trim() || one.labels[0].textContent.trim()))
            .map((one) => one.outerHTML)"""
        too_wide = self.run("return document.documentElement.scrollWidth > innerWidth")
        logged = [line for line in self.browser.get_log("browser") if line["source"] != "network"]
        return [*self.run(small), *["too wide"] * too_wide, *logged]

    def in_view(self, name):
        box = (
            "const box = arguments[0].getBoundingClientRect(); return box.top >= 0 && box.bottom "
            "<= innerHeight"
        )
        return self[name].is_displayed() and self.run(box, self[name])
