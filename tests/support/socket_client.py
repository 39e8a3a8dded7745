"""A server in this process, and an app's end of its socket."""

import json
import math
import struct
import time
from contextlib import contextmanager
from functools import cache

import cv2
import numpy as np
from websockets.sync.client import connect

from helpers import GRID_GRAMMAR
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.vision.video import read_video
from vsr_sdk.cli.commands.demo import DEMO_CLIPS
from vsr_sdk.recording.clip_folder import ClipFolder
from vsr_sdk.recording.script import Script
from vsr_sdk.serving.limits import Limits
from vsr_sdk.serving.server import Server
from vsr_sdk.serving.user import Model
from vsr_sdk.serving.users import SingleUser, UserFolder

COMMANDS = DEMO_CLIPS / "commands"
# So that a busy computer loses no frame, and a test waits for no rate limit.
PATIENT = Limits(lag_seconds=math.inf, frames_a_second=1e6, ops_a_second=1e6, send_seconds=600)


def enrolled_clip(phrase, take):
    """Of the drawn speaker, who has five takes of each of four phrases."""
    return COMMANDS / f"enroll/{5 * phrase + take + 1:02}.mp4"


def new_clip(phrase, take=0):
    return COMMANDS / f"test/{2 * phrase + take + 1:02}.mp4"


def takes_of(*texts, count=3):
    return [(text, enrolled_clip(phrase, take)) for phrase, text in enumerate(texts) for take in range(count)]


def folder_of(folder, takes):
    """As the page would have left it, from (text, clip) pairs."""
    for text, clip in takes:
        ClipFolder(folder).add(text, clip)
    return folder


def model_of(reader, sentences=()):
    return Model(reader, None, Script(sentences, 3, Grammar(GRID_GRAMMAR)))


def serve(reader, folder, sentences=(), limits=PATIENT):
    return Server(UserFolder(model_of(reader, sentences), folder), limits=limits)


def record(reader, folder, phrases=(), sentences=()):
    users = SingleUser(model_of(reader, sentences), folder)
    if phrases:
        users.default.studio.project.follow_file(phrases)
    return Server(users, limits=PATIENT)


@cache
def frames_of(clip):
    return list(read_video(clip))


def between_rests(frames, before=22, after=62):
    """Long enough for a hands-free take."""
    return [*[frames[0]] * before, *frames, *[frames[-1]] * after]


def filmed(frames):
    """With a sensor's noise, without which a face at rest would pass for a frozen camera."""
    noise = _noise(frames[0].shape)
    return [cv2.add(frame, noise[at % len(noise)], dtype=cv2.CV_8U) for at, frame in enumerate(frames)]


@cache
def _noise(shape):
    return (
        np.random.default_rng(0).normal(0, 2, (7, *shape[:2], 1)).round().astype(np.int16).repeat(3, axis=3)
    )


def encoded(frames, suffix=".jpg", noise=True):
    frames = filmed(frames) if noise else frames
    return [cv2.imencode(suffix, cv2.cvtColor(one, cv2.COLOR_RGB2BGR))[1].tobytes() for one in frames]


def named(final):
    """The phrase that it gives or suggests. Which of the two is the verifier's affair, and tested there."""
    return final["text"] or final["suggestion"]


class Refused(Exception):
    pass


@contextmanager
def client(server, user=None):
    url = server if isinstance(server, str) else server.address.socket
    with connect(url, proxy=None, max_queue=None, max_size=None, ping_interval=None) as socket:
        app = Client(socket)
        if user:
            app.ask("user", name=user)
        yield app


class Client:
    def __init__(self, socket):
        self.socket, self.time, self.updates = socket, 0.0, []

    def answer(self):
        while (message := json.loads(self.socket.recv(120)))["kind"] not in ("done", "error"):
            self.updates.append(message)
        return message

    def ask(self, op, **fields):
        self.socket.send(json.dumps({"op": op, **fields}))
        if (answer := self.answer())["kind"] == "error":
            raise Refused(answer["message"])
        assert answer["op"] == op
        return answer

    def send(self, frames, suffix=".jpg", noise=True):
        for picture in encoded(frames, suffix, noise):
            self.socket.send(struct.pack("<d", self.time) + picture)
            self.time += 1 / 25

    def news(self, kind):
        """The messages of this kind since the last call."""
        self.ask("users")
        updates, self.updates = self.updates, []
        return [one for one in updates if one["kind"] == kind]

    def say(self, clip):
        """Its one final."""
        self.send(frames_of(clip))
        self.ask("end")
        (final,) = self.news("final")
        return final

    def take(self, frames, op="record", **fields):
        """The last news of it."""
        self.ask(op, **fields)
        self.send(frames)
        return self.news("take")[-1]

    def settled(self):
        """The script, once the work in the background is over."""
        self.ask("script")
        for _ in range(2):  # the end of an enrolment starts a review
            while (script := self.ask("script"))["reviewing"] or script["enrolment"]["running"]:
                time.sleep(0.05)
        return script

    def enrol(self):
        self.ask("enrol")
        script = self.settled()
        assert not script["enrolment"]["error"]
        return script
