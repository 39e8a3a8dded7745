import subprocess
import sys
from pathlib import Path

import pytest

from helpers import CLIP

FULL = Path("/dev/full")


@pytest.mark.skipif(not FULL.exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("arguments", [["read", CLIP], ["--help"]])
def test_a_full_stdout_gets_a_message(arguments):
    with FULL.open("w") as full:
        command = [sys.executable, "-m", "vsr_sdk", *arguments]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert result.stderr.endswith("cannot write (No space left on device). Make room for it.\n")
