import os
import subprocess
import sys

import pytest

from helpers import CLIP, FIXTURES, SAID

PROMPT = FIXTURES / "v1/grid-tiny-1.npz"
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
