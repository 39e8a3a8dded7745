import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vsr_runtime.formats.atomic import write_file, write_folder
from vsr_runtime.formats.manifest import FORMAT, find_engine, read_manifest
from vsr_sdk import EngineError

MANIFEST = read_manifest(find_engine(None))
STORED = FORMAT.dump(MANIFEST)


def test_blue_does_not_become_blud():
    with pytest.raises(EngineError, match=r"engine: .*does not match its checksum"):
        FORMAT.parse(STORED.replace(b"blue", b"blud"), "engine")


@given(st.integers(0, len(STORED) - 1), st.integers(0, 7))
def test_a_flipped_bit_in_a_manifest_is_refused_or_harmless(place, bit):
    data = bytearray(STORED)
    data[place] ^= 1 << bit
    try:
        assert FORMAT.parse(bytes(data), "engine") == MANIFEST
    except EngineError as error:
        assert str(error).startswith("engine: ")


def test_a_manifest_survives_a_checkout_with_windows_line_endings():
    assert FORMAT.parse(STORED.replace(b"\n", b"\r\n"), "engine") == MANIFEST


def test_a_padded_manifest_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_bytes(STORED + b" " * (9 << 20))
    with pytest.raises(EngineError, match="over the limit of 8 MB"):
        read_manifest(tmp_path)


KILLED_WRITER = """
import os, pathlib, sys
from vsr_runtime.formats.atomic import write_folder
renames, rename = iter(range(int(sys.argv[1]))), pathlib.Path.rename
pathlib.Path.rename = lambda *paths: os._exit(9) if next(renames, None) is None else rename(*paths)
write_folder(pathlib.Path("engine"), {"graph": b"new"}, {"graph"}, True)
"""


@pytest.mark.parametrize("renames", [0, 1])
def test_the_next_writer_clears_up_after_a_killed_one_and_loses_nothing(tmp_path, renames):
    engine = tmp_path / "engine"
    write_folder(engine, {"graph": b"old"}, {"graph"}, False)
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, str(renames)], cwd=tmp_path).returncode == 9
    assert any(tmp_path.glob(".*.partial"))
    with pytest.raises(AttributeError):  # this one fails too
        write_folder(engine, None, {"graph"}, True)
    assert list(tmp_path.iterdir()) == [engine] and (engine / "graph").read_bytes() == b"old"


def test_writers_of_one_file_take_turns(tmp_path):
    contents = [bytes([number]) * 100_000 for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda content: write_file(tmp_path / ("x" * 255), content), contents))
    assert [path.read_bytes() in contents for path in tmp_path.iterdir()] == [True]


TERMINATED_COMMAND = """
import os, pathlib, signal, time
from vsr_runtime.formats.atomic import folder_draft
from vsr_sdk.cli import main
def export(**_):
    with folder_draft(pathlib.Path("engine"), set(), True):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)
main.main = export
main.run()
"""


@pytest.mark.skipif(os.name != "posix", reason="SIGTERM cannot be caught")
def test_a_terminated_command_leaves_no_draft(tmp_path):
    assert subprocess.run([sys.executable, "-c", TERMINATED_COMMAND], cwd=tmp_path).returncode == 143
    assert not any(tmp_path.iterdir())
