"""What `vsr-sdk serve` costs: the socket's share of a final's delay, several cameras, and memory. Linux only.

The drawn speaker says own phrases, with rests between them, to a server in a process of its own.
"""

import argparse
import json
import os
import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from websockets.sync.client import ClientConnection, connect

from vsr_runtime.limits import FPS
from vsr_runtime.vision.video import read_video
from vsr_sdk import Recognizer, enroll
from vsr_sdk.cli.commands.demo import DEMO_CLIPS
from vsr_sdk.recording.footage import CameraFrame
from vsr_sdk.serving.limits import Limits

COMMANDS, USER = DEMO_CLIPS / "commands", "user"
REST_FRAMES = 2 * FPS
Message = dict[str, Any]


def camera_loop(height: int | None) -> list[bytes]:
    """Four phrases as JPEGs with a sensor's noise. A height makes them 16:9, and None leaves them small."""
    clips = [list(read_video(COMMANDS / f"test/{number:02}.mp4")) for number in (1, 3, 5, 7)]
    rng, jpegs = np.random.default_rng(0), list[bytes]()
    noise = rng.normal(0, 2, (7, height or 288, (height or 162) * 16 // 9, 1)).round().astype(np.int16)
    for clip, following in zip(clips, clips[1:] + clips[:1], strict=True):
        shares = np.linspace(0, 1, REST_FRAMES)
        for frame in [*clip, *(cv2.addWeighted(clip[-1], 1 - s, following[0], s, 0) for s in shares)]:
            if height:
                side = (noise.shape[2] - height) // 2
                frame = cv2.copyMakeBorder(
                    cv2.resize(frame, (height, height)), 0, 0, side, side, cv2.BORDER_REPLICATE
                )
            noisy = (frame[..., ::-1] + noise[len(jpegs) % 7]).clip(0, 255).astype(np.uint8)
            jpegs.append(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes())
    return jpegs


@contextmanager
def server_on(users: Path) -> Iterator[tuple[int, str]]:
    """Its process id and its socket's address."""
    command = [sys.executable, "-m", "vsr_sdk", "serve", f"--users={users}", "--no-browser", "--format=json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout is not None
            yield process.pid, json.loads(process.stdout.readline())["socket"]
        finally:
            process.terminate()


@contextmanager
def camera_on(url: str, **options: bool) -> Iterator[ClientConnection]:
    with connect(url, proxy=None, compression=None, max_queue=None, ping_interval=None) as socket:
        ask(socket, "user", name=USER)
        ask(socket, "options", **options)
        yield socket


def ask(socket: ClientConnection, op: str, **fields: Any) -> list[Message]:
    """The messages that came before its answer."""
    socket.send(json.dumps({"op": op, **fields}))
    messages = []
    while (message := json.loads(socket.recv()))["kind"] != "done":
        assert message["kind"] != "error", message
        messages.append(message)
    return messages


def send(socket: ClientConnection, tick: int, jpeg: bytes) -> None:
    socket.send(struct.pack("<d", tick / FPS) + jpeg)


def count(messages: Sequence[Message]) -> tuple[int, int]:
    """Finals, and dropped frames."""
    return sum(one["kind"] == "final" for one in messages), sum(one.get("count", 0) for one in messages)


def latency(url: str, prompt: Path, jpegs: Sequence[bytes]) -> None:
    """Each frame goes to a stream in this process, already decoded, and then as a JPEG to the server."""
    stream, direct, served = Recognizer(prompt=prompt).start_stream(color="rgb"), [], []
    with camera_on(url) as socket:
        for tick, jpeg in enumerate(islice(cycle(jpegs), 4 * len(jpegs))):
            picture = CameraFrame(0, jpeg).picture()
            start = time.perf_counter()
            ends = any(update.final for update in stream.push(picture, tick / FPS))
            middle = time.perf_counter()
            send(socket, tick, jpeg)
            if ends:
                while json.loads(socket.recv(60))["kind"] != "final":
                    pass
                direct.append(1000 * (middle - start))
                served.append(1000 * (time.perf_counter() - middle))
            time.sleep(1 / Limits.ops_a_second)
            ask(socket, "options")  # it changes nothing, and is answered once the frame has been read
    added = [one - other for one, other in zip(served, direct, strict=True)]
    print(
        f"latency, {len(added)} finals at 720p: {statistics.median(direct):.1f} ms in process, "
        f"{statistics.median(served):.1f} ms by socket. It adds {statistics.median(added):.1f} ms "
        f"(median) and {max(added):.1f} ms (most), with the JPEG's decoding."
    )


def cameras(url: str, pid: int, jpegs: Sequence[bytes], number: int, seconds: int) -> None:
    def film(camera: int) -> tuple[int, int, float]:
        frames = islice(cycle(jpegs), camera * 23, camera * 23 + seconds * FPS)
        messages, lag = [], 0.0
        with camera_on(url, preview=True) as socket:
            start = time.perf_counter()
            for tick, jpeg in enumerate(frames):
                send(socket, tick, jpeg)
                while (wait := start + (tick + 1) / FPS - time.perf_counter()) > 0:
                    try:
                        messages.append(message := json.loads(socket.recv(wait)))
                    except TimeoutError:
                        break
                    if message["kind"] == "preview" and message["time"] > 2:
                        lag = max(lag, time.perf_counter() - start - message["time"])
            return (*count(messages + ask(socket, "end")), lag)

    before = cpu_seconds(pid)
    with ThreadPoolExecutor(number) as pool:
        finals, dropped, lags = zip(*pool.map(film, range(number)), strict=True)
    print(
        f"{number} cameras at 720p and 25 fps for {seconds} s, with previews: {sum(finals)} finals, "
        f"{sum(dropped)} frames dropped, {1000 * max(lags):.0f} ms behind at most, "
        f"{(cpu_seconds(pid) - before) / seconds:.0%} of one core"
    )


def memory(url: str, pid: int, jpegs: Sequence[bytes], hours: float) -> None:
    """Frames go as fast as the server takes them. A second camera comes and goes four times an hour."""
    quarter, frames = 15 * 60 * FPS, cycle(jpegs)
    with camera_on(url, preview=True) as socket:
        for number in range(round(4 * hours)):
            messages = []
            for tick in range(number * quarter, (number + 1) * quarter):
                send(socket, tick, next(frames))
                messages += ask(socket, "status") if tick % FPS == 0 else []
            with camera_on(url) as visitor:
                for tick, jpeg in enumerate(jpegs):
                    send(visitor, tick, jpeg)
                ask(visitor, "end")
            finals, dropped = count(messages)
            read = f"{finals} finals, {dropped} frames dropped"
            print(f"{(number + 1) / 4:.2f} h: {resident_mb(pid):.1f} MB, {read}", flush=True)


def cpu_seconds(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="+", choices=["latency", "cameras", "memory"])
parser.add_argument("--cameras", type=int, default=4)
parser.add_argument("--seconds", type=int, default=30)
parser.add_argument("--hours", type=float, default=3)
arguments = parser.parse_args()

with TemporaryDirectory() as scratch:
    prompt_file = enroll(COMMANDS / "enroll", Path(scratch, f"{USER}.npz")).path
    large = camera_loop(720) if {"latency", "cameras"} & set(arguments.parts) else []
    with server_on(Path(scratch)) as (server_pid, address):
        if "latency" in arguments.parts:
            latency(address, prompt_file, large)
        if "cameras" in arguments.parts:
            cameras(address, server_pid, large, arguments.cameras, arguments.seconds)
        if "memory" in arguments.parts:
            memory(address, server_pid, camera_loop(None), arguments.hours)
