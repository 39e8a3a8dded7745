"""`vsr-sdk serve`: bad clients, slow servers, and who may connect."""

import http.client
import json
import math
import queue
import struct
import sys
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from served_users import NURSE
from socket_client import (
    PATIENT,
    client,
    encoded,
    frames_of,
    model_of,
    named,
    serve,
)
from vsr_runtime.errors import OutputError
from vsr_sdk.cli import serving
from vsr_sdk.serving.backlog import Backlog
from vsr_sdk.serving.limits import Limits
from vsr_sdk.serving.users import UserFolder


def test_bad_messages_are_answered_and_the_connection_goes_on(server):
    stamp, (jpeg,) = struct.pack("<d", 0), encoded(frames_of(NURSE)[:1])
    huge = cv2.imencode(".png", np.zeros((4000, 4000), np.uint8))[1].tobytes()
    frames = [b"", b"abc", stamp, stamp + b"GIF89a", stamp + jpeg[:30], stamp + huge]
    ops = ["", "[]", "{", '{"op": 1}', '{"op": "dance"}', "[" * 9999, " " * 300_000, '{"op": "user"}']
    ops += [
        '{"op": "end", "session": 1}',
        '{"op": "correct", "id": true, "text": "a"}',
        '{"op": "undo", "x": 1}',
    ]
    ops += [
        '{"op": "options", "sensitivity": 2}',
        '{"op": "options", "colour": 1}',
        '{"op": "options", "phrases": []}',
    ]
    with client(server, "alice") as app:
        for message in (*frames, struct.pack("<d", math.nan) + jpeg, *ops):
            app.socket.send(message)
            answer = app.answer()
            assert answer["kind"] == "error" and "server failed" not in answer["message"], message[:80]
        assert named(app.say(NURSE)) == "Nurse"


@pytest.mark.parametrize(("layout", "step"), [("<d", 0), (">d", 1 / 25), (">d", 1 / 30), ("<d", 40)])
def test_bad_frame_times_get_a_remedy_that_a_socket_client_can_follow(server, layout, step):
    (jpeg,) = encoded(frames_of(NURSE)[:1])
    with client(server, "alice") as app:
        for index in range(60):
            app.socket.send(struct.pack(layout, index * step) + jpeg)
        app.socket.send('{"op": "end"}')
        errors = [answer["message"] for answer in iter(app.answer, {"kind": "done", "op": "end"})]
        assert errors and all("little-endian" in error and "fps" not in error for error in errors)
        app.news("final")
        assert named(app.say(NURSE)) == "Nurse"


def test_a_client_past_a_limit_is_cut_off_and_the_others_go_on(reader, users):
    (users / "alice").mkdir()
    (users / "alice/large.mp4").write_bytes(bytes(4 << 20))
    limits = replace(PATIENT, connections=3, send_seconds=0.2)
    with (
        serve(reader, users, limits=limits) as server,
        client(server, "alice") as good,
        client(server) as large,
        connect(server.address.socket, proxy=None, max_queue=1, max_size=None) as deaf,
    ):
        with pytest.raises(InvalidStatus, match="503"), client(server):
            pass
        deaf.send('{"op": "user", "name": "alice"}')
        for _ in range(20):
            deaf.send('{"op": "clip", "name": "large.mp4"}')
        with pytest.raises(ConnectionClosed):
            large.socket.send(bytes(limits.message_bytes + 1))
            large.answer()
        assert named(good.say(NURSE)) == "Nurse"
        with pytest.raises(ConnectionClosed):
            while not deaf.ping().wait(0.05):
                pass


def test_a_camera_that_the_server_falls_behind_is_told_of_its_dropped_frames(reader, users):
    limits = replace(PATIENT, lag_seconds=0.05, frames_a_second=5)
    with serve(reader, users, limits=limits) as server, client(server, "alice") as app:
        app.send(frames_of(NURSE)[:25])
        assert 0 < sum(one["count"] for one in app.news("frames dropped")) <= 25


def simulate(backlog, arrivals, seconds_a_frame):
    """When each frame was taken, by its time. `arrivals` holds (when it comes, its time)."""
    taken, now, arrivals = {}, 0.0, list(arrivals)
    while arrivals or backlog:
        now = now if backlog else max(now, arrivals[0][0])
        while arrivals and arrivals[0][0] <= now and not backlog.is_full:
            came, time = arrivals.pop(0)
            backlog.put(struct.pack("<d", time) + bytes(100), came)
        if not backlog.drop_late_frames(now):
            frame, delay = backlog.take(now)
            taken[frame.time] = now
            now += delay + seconds_a_frame
    return taken


@given(st.floats(0.001, 0.5), st.integers(10, 60))
def test_a_live_cameras_frames_never_wait_long_and_are_lost_only_by_a_slow_server(seconds_a_frame, fps):
    times = [index / fps for index in range(300)]
    taken = simulate(Backlog(Limits()), zip(times, times, strict=True), seconds_a_frame)
    assert max(when - time for time, when in taken.items()) <= Limits.lag_seconds + 1e-6
    assert len(taken) == len(times) or seconds_a_frame > 1 / fps


def test_a_file_sent_in_one_burst_loses_nothing_and_keeps_to_the_rate_and_the_memory():
    backlog = Backlog(Limits(backlog_bytes=100_000))
    taken = simulate(backlog, [(5.0, index / 25) for index in range(5000)], 0.0001)
    assert len(taken) == 5000 and max(taken.values()) - 5 == pytest.approx(5000 / 500 - 2, abs=0.1)
    assert len(simulate(backlog, [(100.0, 200 + index / 25) for index in range(500)], 0.03)) == 500
    for _ in range(25):
        backlog.put(b"", 0)
    assert backlog.is_full


def get(server, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.address.port)
    connection.request(
        "GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()}
    )
    return connection.getresponse().status


def test_the_server_answers_its_own_page_and_apps_with_the_secret_alone(server):
    port, root = server.address.port, f"/{server.address.secret}/"
    assert server._listener.getsockname()[0] == "127.0.0.1"
    assert get(server, root) == get(server, root + "page.js", Host=f"localhost:{port}") == 200
    assert get(server, "/") == get(server, "/socket") == get(server, root[:-2] + "/") == 403
    assert (
        get(server, root, Host=f"example.com:{port}") == get(server, root, Sec_Fetch_Site="same-site") == 403
    )
    opened = {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}
    assert [get(server, path, **opened) for path in (root, root + "page.js", "/")] == [200, 403, 403]
    assert get(server, root + "../server.py") == get(server, root + ".address.json") == 404
    for origin in ("http://example.com", "null", f"http://127.0.0.1:{port + 1}"):
        with pytest.raises(InvalidStatus, match="403"):
            connect(server.address.socket, origin=origin, proxy=None).__enter__()
    with connect(server.address.socket, origin=f"http://127.0.0.1:{port}", proxy=None):
        pass


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_the_address_stays_until_others_could_read_its_secret(reader, users):
    with serve(reader, users) as first, pytest.raises(OutputError, match="already running"):
        serve(reader, users)
    with serve(reader, users) as second:
        assert second.address == first.address
    (file := users / ".address.json").chmod(0o644)
    with serve(reader, users) as third:
        assert third.address.port == first.address.port and third.address.secret != first.address.secret
    assert file.stat().st_mode & 0o777 == 0o600 and third.address.secret in file.read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_the_browser_is_given_a_private_file_and_not_the_secret(reader, users, monkeypatch):
    opened, file = queue.Queue(), users.resolve() / ".open.html"

    def look_and_stop(_):
        secret = json.loads((users / ".address.json").read_text())["secret"]
        assert opened.get(timeout=60) == file.as_uri()
        assert file.stat().st_mode & 0o777 == 0o600 and secret in file.read_text()
        raise KeyboardInterrupt

    monkeypatch.setattr(serving.webbrowser, "open", opened.put)
    monkeypatch.setattr(serving, "time", SimpleNamespace(sleep=look_and_stop))
    serving.serve_until_stopped(UserFolder(model_of(reader), users), 0, True, "text")
    assert not file.exists()
