import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import FIXTURES
from vsr_runtime.formats.atomic import write_file, write_folder
from vsr_runtime.formats.manifest import FORMAT, find_engine, read_manifest
from vsr_runtime.formats.prompt_file import load_prompt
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


@pytest.mark.parametrize(("name", "typo"), [("mean_loss", "mean_los"), ("truncated", "too little")])
def test_a_weight_under_an_unknown_name_is_refused_and_not_taken_for_zero(name, typo):
    own = MANIFEST.confidence["ctc closed"]
    weights = json.loads(json.dumps(own.acceptance).replace(f'"{name}"', f'"{typo}"'))
    with pytest.raises(EngineError, match=typo):
        FORMAT.parse(
            FORMAT.dump(replace(MANIFEST, confidence={"ctc closed": replace(own, acceptance=weights)})),
            "engine",
        )


def test_version_2_weights_move_to_their_names_and_keep_their_values():
    path = FIXTURES / "v2/grid-tiny-2.npz"
    stored = json.loads(np.load(path)["header"].tobytes())["confidence"]["ctc closed"]["acceptance"]
    weights = load_prompt(path).header.confidence["ctc closed"].acceptance
    assert [list(own.values()) for own in weights.values()] == [list(own.values()) for own in stored.values()]
    assert weights["substituted"]["worst_word_loss"] == stored["another text"]["worst word's loss"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_the_draft_of_a_private_file_is_private(tmp_path, monkeypatch):
    (secret := tmp_path / "secret").touch(0o600)
    modes = []
    monkeypatch.setattr(os, "fsync", lambda file: modes.append(os.fstat(file).st_mode & 0o777))
    write_file(secret, b"new")
    assert modes == [0o600]
