"""Each in a process of its own, as workers are forked only where no other thread runs."""

import json
import subprocess
import sys
from concurrent.futures import Future

import pytest

from helpers import CLIP, PROMPT, SAID
from vsr_runtime.threads import in_order, worker_count

forks = pytest.mark.skipif(sys.platform != "linux" or worker_count() < 2, reason="it needs Linux and 2 cores")
SCRIPT = """
import multiprocessing, os, signal, time
from vsr_runtime.threads import clip_map
from vsr_sdk import VideoError
from vsr_sdk.cli.workers import forked_map, forked_workers
def pids():
    return set(clip_map.get()(lambda _: os.getpid(), range(8)))
with forked_workers():
    print("forks", os.getpid() not in pids())
with forked_workers("cuda"):
    print("forks beside a GPU", os.getpid() not in pids())
print("the library forks", os.getpid() not in pids())
slow = forked_map(time.sleep, [0, 3600])
next(slow), slow.close()
print("left running", len(multiprocessing.active_children()))
try:
    list(forked_map(lambda _: os.kill(os.getpid(), signal.SIGKILL), [0]))
except VideoError as error:
    print(str(error)[:39])
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)


@forks
def test_only_the_command_line_forks_and_no_worker_outlives_or_hangs_it():
    result = python("-c", SCRIPT)
    assert result.stdout.splitlines() == [
        "forks True",
        "forks beside a GPU False",
        "the library forks False",
        "left running 0",
        "a process that read the clips was ended",
    ], result.stderr


@forks
def test_workers_give_each_clips_result_in_order_and_a_bad_one_harms_no_other():
    missing = [f"gone{number}.mp4" for number in range(worker_count())]
    result = python("-m", "vsr_sdk", "read", CLIP, *missing, CLIP, "--prompt", PROMPT, "--format", "json")
    assert [json.loads(line)["text"] for line in result.stdout.splitlines()] == [SAID, SAID]
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == missing and result.returncode == 1


def test_work_is_started_only_a_little_ahead_of_its_consumer():
    started = []

    def start(item):
        started.append(item)
        (future := Future()).set_result(item)
        return future

    results = in_order(start, range(10_000))
    assert next(results) == 0 and len(started) <= 64 and list(results) == list(range(1, 10_000))
