import os
import subprocess
import sys

import pytest

from helpers import CLIP, FIXTURES, SAID

PROMPT = FIXTURES / "v2/grid-tiny-2.npz"
START = """
import os, sys, threading
from vsr_sdk import Recognizer
clip, reader = sys.argv[1], Recognizer(prompt=sys.argv[2], backend="cpu")
"""


def output_of(script):
    result = subprocess.run(
        [sys.executable, "-c", START + script, CLIP, PROMPT], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


FORKED = """
import signal
reader.read(clip)
if os.fork() == 0:
    signal.alarm(120)  # so that a hang fails the test and leaves no process
    print(reader.read(clip))
    del reader
    Recognizer(backend="cpu")
else:
    print(os.wait()[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_reads_and_exits():
    assert output_of(FORKED) == [SAID, "0"]


OPENCV_AT_A_FORK = """
import cv2, numpy
def threads():
    return len(os.listdir("/proc/self/task"))
def setting_in_a_child():
    if os.fork() == 0:
        os._exit(cv2.getNumThreads())
    return os.waitstatus_to_exitcode(os.wait()[1])
setting_in_a_child()  # the workers of BLAS end here
cv2.setNumThreads(3)
cv2.GaussianBlur(numpy.zeros((2000, 2000), numpy.uint8), (9, 9), 0)
before = threads()
print(setting_in_a_child(), cv2.getNumThreads(), threads() < before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_opencvs_workers_end_before_a_fork_and_the_apps_setting_stays():
    assert output_of(OPENCV_AT_A_FORK) == ["3 3 True"]


def test_a_thread_that_outlives_the_main_one_reads():
    script = (
        "threading.Thread(target=lambda: (threading.main_thread().join(), print(reader.read(clip)))).start()"
    )
    assert output_of(script) == [SAID]


def test_a_pool_of_processes_reads_with_the_same_user_and_options():
    script = """
import multiprocessing
with multiprocessing.get_context("spawn").Pool(1) as pool:
    results = pool.map(reader.with_options(phrases=["Place green at Y 3 again!"]).read, [clip, clip])
print(*results, sep="\\n")
"""
    assert output_of(script) == ["Place green at Y 3 again!"] * 2
