import os
import subprocess
import sys
import zipfile

import pytest

from helpers import CLIP, ENROLL, FIXTURES, ROOT, labelled_folder, rows_of

WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "onnx", "onnxscript", "safetensors", "matplotlib"]))
import vsr_sdk.cli.main
assert vsr_sdk.__file__.startswith(sys.argv[1])
vsr_sdk.cli.main.main(sys.argv[2:])
"""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(command, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def run(site, *arguments):
    command = [sys.executable, "-c", WITHOUT_TORCH, site, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=site, env=os.environ | {"PYTHONPATH": str(site)}
    )


def test_the_wheel_reads_a_clip_with_a_prompt_and_without_torch(unpacked):
    result = run(unpacked, "read", CLIP, "--prompt", FIXTURES / "v2/grid-tiny-2.npz")
    assert result.stdout == "place green at y three again\n", result.stderr


def test_without_torch_the_demo_reads_and_says_how_to_add_enrolment(unpacked, tmp_path):
    for part in ("enroll", "test"):
        labelled_folder(tmp_path / part, rows_of(ENROLL)[:2])
    demo, enroll = run(unpacked, "demo", "--data", tmp_path), run(unpacked, "enroll", "--video", ENROLL)
    assert demo.returncode == 0 and "WER" in demo.stdout and "[train]" in demo.stdout
    assert enroll.returncode == 1 and "[train]" in enroll.stderr and "Traceback" not in enroll.stderr


def test_the_built_in_model_and_the_demo_stay_within_their_sizes(unpacked):
    def megabytes(pattern):
        return sum(path.stat().st_size for path in unpacked.glob(pattern) if path.is_file()) / 1e6

    assert 5 < megabytes("*/*/grid-tiny-1/*") <= 15
    assert 0.1 < megabytes("vsr_sdk/demo_clips/*/*") <= 2


def test_importing_the_package_loads_no_torch():
    subprocess.run(
        [sys.executable, "-c", "import sys, vsr_sdk.cli.main; assert 'torch' not in sys.modules"], check=True
    )
