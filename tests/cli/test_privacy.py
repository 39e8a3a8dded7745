"""Each run gets a network namespace with no route out, whose counters show every attempt to send."""

import os
import shutil
import subprocess
import sys

import pytest

from helpers import CLIP, ENROLL, labelled_folder, rows_of

UNSHARE = ["unshare", "--map-root-user", "--net"]
pytestmark = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0,
    reason="this system cannot make a network namespace",
)


def attempts_to_send(script, home):
    """The counters are read after the program has ended, so what it sends on its way out counts too."""
    home.mkdir()
    silencers = ("CI", "ORT_DISABLE_TELEMETRY", "GITHUB_ACTIONS", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")
    env = {name: value for name, value in os.environ.items() if name not in silencers} | {"HOME": str(home)}
    shell = '"$0" -c "$1" >&2 && grep ^Ip: /proc/net/snmp && cat /proc/net/snmp6'
    result = subprocess.run(
        [*UNSHARE, "sh", "-c", shell, sys.executable, script], env=env, capture_output=True, text=True
    )
    assert result.stdout, result.stderr
    names, values, *six = (line.split() for line in result.stdout.splitlines())
    counters = dict(zip(names, values, strict=True)) | dict(six)
    return sum(
        int(value) for name, value in counters.items() if name.endswith(("OutNoRoutes", "OutRequests"))
    )


def test_the_counters_notice_an_attempt(tmp_path):
    assert (
        attempts_to_send("import socket; socket.socket().connect_ex(('127.0.0.1', 9))", tmp_path / "home") > 0
    )


def test_reading_and_enrolling_send_nothing_and_leave_no_device_id(tmp_path):
    clips = labelled_folder(tmp_path / "clips", rows_of(ENROLL)[:5])
    script = f"""
import contextlib, vsr_sdk
assert vsr_sdk.Recognizer(reject=False).read({str(CLIP)!r}).words
from vsr_train.enrolment import learner, tuning
learner.default_tuning = lambda _: tuning.TuningSettings(3)
with contextlib.suppress(vsr_sdk.EnrolmentError):
    vsr_sdk.enroll({str(clips)!r}, {str(tmp_path / "prompt.npz")!r})
"""
    assert attempts_to_send(script, tmp_path / "home") == 0
    assert list((tmp_path / "home").iterdir()) == []
