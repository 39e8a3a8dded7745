"""Headless Chromium, with clips as its camera."""

import base64
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import av
import cv2
import pytest

from socket_client import encoded, filmed


def glide(start, end, steps=10):
    """From one clip to the next with no cut, which would pass for moving lips."""
    return [cv2.addWeighted(start, 1 - step / steps, end, step / steps, 0) for step in range(steps)]


def jpegs(frames):
    return [base64.b64encode(jpeg).decode() for jpeg in encoded(frames)]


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
        "--autoplay-policy=no-user-gesture-required",  # as for a page with a real camera on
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

    def open(self, server):
        self.browser.get(server.address.page)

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

    def press_main(self, label):
        """The page takes no press for a moment after a request or a question has come up."""
        self.shows("main", label)
        time.sleep(0.6)
        self.press(" ")

    def choose(self, label):
        """Presses Enter on the control whose name, as a screen reader gives it, starts so."""
        find = """const scope = document.querySelector('dialog[open]') ?? document;
            const all = scope.querySelectorAll('*');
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
            self._show([*said, *[frames[-1]] * 62], then)

    def _show(self, frames, loop):
        self._resting = loop[-1]
        self.run("return puppet.show(...arguments)", frames and jpegs(frames), jpegs(loop))

    def shows(self, name, text):
        self.until(lambda: text in self.text(name))

    def text(self, name):
        """Far cheaper than the driver's own, which counts while polling."""
        find = """const one = document.getElementById(arguments[0]);
            return one?.checkVisibility() ? one.innerText : ''"""
        return self.run(find, name)

    def until(self, condition, seconds=180):
        from selenium.common import TimeoutException
        from selenium.webdriver.support.wait import WebDriverWait

        try:
            WebDriverWait(self.browser, seconds, 0.2).until(lambda _: condition())
        except TimeoutException:
            pytest.fail(f"{self.run('return document.body.innerText')}\n{self.browser.get_log('browser')}")

    def record(self, text, frames, then=None):
        """Says one take when the page asks for it, and waits for the verdict."""
        self.shows("sentence", text)
        self.shows("cue", "Say it now")
        before = self.text("count")
        self.say(frames, then)
        self.until(lambda: self.text("count") != before or self.text("message"))
        assert not (message := self["message"].text), message

    def faults(self):
        """Controls that are unnamed or under 44 px, anything too wide, and the console's complaints."""
        small = """return [...document.querySelectorAll('button, summary, input, select')]
            .map((one) => one.type === 'checkbox' ? one.closest('label') : one)
            .filter((one) => one.checkVisibility())
            .filter((one) => Math.min(one.offsetWidth, one.offsetHeight) < 44
                || !(one.textContent.trim() || one.labels[0].textContent.trim()))
            .map((one) => one.outerHTML)"""
        too_wide = self.run("return document.documentElement.scrollWidth > innerWidth")
        logged = [line for line in self.browser.get_log("browser") if line["source"] != "network"]
        return [*self.run(small), *["too wide"] * too_wide, *logged]

    def in_view(self, name):
        box = """const box = arguments[0].getBoundingClientRect();
            return box.top >= 0 && box.bottom <= innerHeight"""
        return self[name].is_displayed() and self.run(box, self[name])
