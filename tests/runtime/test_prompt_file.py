import io
import json
import subprocess
import sys
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import FIXTURES
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_sdk import OutputError, PromptError

PROMPT, OTHER = FIXTURES / "v1/grid-tiny-1.npz", FIXTURES / "v1/prompt.npz"


def changed(change):
    arrays = dict(np.load(PROMPT))
    change(arrays, next(iter(arrays)))
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def newer(arrays, _):
    header = json.loads(arrays["header"].tobytes()) | {"version": 7}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda arrays, name: arrays[name].fill(np.nan), "NaN"),
        (lambda arrays, name: arrays.update({name: arrays[name][..., :-1]}), "has shape"),
        (lambda arrays, name: arrays.update({name: np.array([{}])}), "corrupt"),
        (lambda arrays, name: arrays.pop(name), "is missing"),
        (lambda arrays, name: arrays.pop("header"), "not a vsr-sdk prompt"),
        (newer, "format version 7"),
    ],
)
def test_a_damaged_prompt_is_refused_with_its_cause(reader, change, cause):
    with pytest.raises(PromptError, match=cause):
        reader.with_prompt(changed(change))


def test_a_prompt_from_another_backbone_is_refused(reader):
    with pytest.raises(PromptError, match=r"prompt.npz: .*made for the backbone"):
        reader.with_prompt(OTHER)


@given(st.floats(0, 0.999))
def test_a_prompt_cut_anywhere_is_refused(share):
    data = OTHER.read_bytes()
    with pytest.raises(PromptError):
        load_prompt(data[: int(len(data) * share)])


@given(st.floats(0, 0.999), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(share, flip):
    data = bytearray(OTHER.read_bytes())
    data[int(len(data) * share)] ^= flip
    try:
        prompt = load_prompt(bytes(data))
    except PromptError:
        return
    assert all(
        np.array_equal(prompt.tensors[name], true) for name, true in load_prompt(OTHER).tensors.items()
    )


def test_an_existing_prompt_is_replaced_only_with_force(tmp_path):
    prompt, path = load_prompt(OTHER), tmp_path / "alice.npz"
    prompt.save(path)
    renamed = replace(prompt, header=replace(prompt.header, phrases=("hello",)))
    with pytest.raises(OutputError, match="--force"):
        renamed.save(path)
    renamed.save(path, force=True)
    assert load_prompt(path).header.phrases == ("hello",)
    assert list(tmp_path.iterdir()) == [path]


def test_a_kill_in_the_middle_of_writing_leaves_the_earlier_file_whole(tmp_path):
    (tmp_path / "alice.npz").write_bytes(OTHER.read_bytes())
    script = (
        "import os, pathlib, sys; from vsr_runtime.formats.prompt_file import load_prompt;"
        "os.fsync = lambda _: os._exit(9); load_prompt(sys.argv[1]).save(pathlib.Path('alice.npz'), True)"
    )
    assert subprocess.run([sys.executable, "-c", script, PROMPT], cwd=tmp_path).returncode == 9
    assert (tmp_path / "alice.npz").read_bytes() == OTHER.read_bytes()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def packed(parts, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in parts.items():
            archive.writestr(f"{name}.npy", content)
    return buffer.getvalue()


def understated():
    data = bytearray(packed({"header": npy(np.zeros(20 << 20, np.uint8))}))
    size = data.rindex(b"PK\x01\x02") + 24
    data[size : size + 4] = (1000).to_bytes(4, "little")
    return bytes(data)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: packed({"header": npy(np.full(20 << 20, 32, np.uint8))}), "description is over the limit"),
        (lambda: packed({"add": npy(np.zeros(10 << 20, np.float16))}), "tensors unpack to over"),
        (lambda: packed(dict.fromkeys(range(10_001), b"")), "over 10,000 parts"),
        (lambda: packed({"header": b"x"}, zipfile.ZIP_BZIP2), "packed in an unknown way"),
        (understated, "corrupt"),
    ],
)
def test_each_part_is_held_to_its_limit_before_memory_is_spent(make, cause):
    data = make()
    tracemalloc.start()
    try:
        with pytest.raises(PromptError, match=cause):
            load_prompt(data)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@given(st.integers(6, 70), st.sampled_from(b"\0\n'(),-09:<[\\{}fOUV\xff"))
def test_any_array_header_is_read_or_gets_a_prompt_error(place, byte):
    content = bytearray(npy(np.zeros((2, 3), np.float16)))
    content[place] = byte
    with pytest.raises(PromptError):
        load_prompt(packed({"header": bytes(content)}))


def test_a_prompt_that_could_not_be_loaded_is_never_written():
    prompt = load_prompt(OTHER)
    with pytest.raises(PromptError, match="fewer phrases"):
        replace(prompt, header=replace(prompt.header, phrases=("a" * (9 << 20),))).to_bytes()
