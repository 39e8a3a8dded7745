import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import pytest

from helpers import (
    CLIP,
    ENROLL,
    FIXTURES,
    PROMPT,
    ROOT,
    SAID,
    TEST,
    cli,
    labelled_folder,
    rows_of,
    write_video,
)
from small_networks import SMALL, random_backbone
from vsr_runtime import extras
from vsr_runtime.formats.prompt_file import Prompt, load_prompt
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_train.enrolment import learner
from vsr_train.enrolment.tuning import TuningSettings

MORE_KEYS = ["calibrated", "reason", "alternatives", "utterances", "events", "suggestion", "diagnostics"]


@pytest.fixture
def enrol_for(monkeypatch):
    def shorten(steps):
        monkeypatch.setattr(learner, "default_tuning", lambda _: TuningSettings(steps))

    return shorten


def test_read_reports_a_bad_clip_and_goes_on(tmp_path):
    result = cli("read", tmp_path / "gone.mp4", CLIP, "--prompt", PROMPT, "--format", "json", status=1)
    record = json.loads(result.stdout)
    assert list(record) == ["file", "text", "confidence", "words", *MORE_KEYS] and record["text"] == SAID
    assert "gone.mp4: cannot open" in result.stderr


def test_a_file_name_cannot_steer_the_terminal():
    assert r"\x1b[2J" in cli("read", "\x1b[2J.mp4", status=1).stderr


def test_a_file_name_cannot_forge_a_row_of_a_batch(tmp_path):
    forged = shutil.copy(CLIP, tmp_path / "a.mp4\tstop\nb.mp4")
    result = cli("read", forged, CLIP, "x\ny.mp4", "--prompt", PROMPT, status=1)
    assert [row.split("\t")[1:] for row in result.stdout.splitlines()] == [[SAID], [SAID]]
    assert len(result.stderr.splitlines()) == 1


def test_read_takes_a_region_a_true_frame_rate_and_cropped_video(tmp_path, frames, lips):
    def read(name, video, fps, *options):
        return cli(
            "read", write_video(tmp_path / name, video, fps), "--prompt", PROMPT, "--no-reject", *options
        ).stdout

    plain = read("plain.mp4", frames, 25)
    assert read("fast.mp4", frames, 50, "--fps", 25) == plain
    assert (
        read("crop.mp4", lips.crops[..., None].repeat(3, axis=3), 25, "--cropped").split()[-2:]
        == plain.split()[-2:]
    )
    assert "almost nothing" in cli("read", CLIP, "--region", "900,900,9,9", status=1).stderr
    assert "four whole numbers" in cli("read", CLIP, "--region", "left", status=2).stderr


def test_words_that_were_never_taught_are_named_once_before_any_clip_is_read(tmp_path):
    (tmp_path / "phrases.txt").write_text("lights on")
    error = cli("read", CLIP, CLIP, "--phrases", tmp_path / "phrases.txt", status=1).stderr
    assert error.count("phrases.txt: this model cannot read 'lights'") == 1


def test_eval_names_a_label_that_the_engine_cannot_spell(tmp_path):
    folder = labelled_folder(tmp_path / "clips", [("01.mp4", "水 bin")])
    assert "01.mp4: the engine cannot spell or read '水'" in cli("eval", "--video", folder).stderr


def test_a_bad_grammar_is_named_by_file_and_line(tmp_path):
    (tmp_path / "rules.txt").write_text("yes\n(no")
    assert "rules.txt: line 2" in cli("read", CLIP, "--grammar", tmp_path / "rules.txt", status=1).stderr


def test_eval_puts_base_beside_personalised_and_counts_an_unreadable_clip_as_missed(tmp_path):
    folder = labelled_folder(tmp_path / "clips", rows_of(TEST)[1:3], TEST)
    (folder / "02.mp4").write_bytes(b"")
    report = json.loads(cli("eval", "--video", folder, "--prompt", PROMPT, "--format", "json").stdout)
    assert (report["personalised"]["wer"]["errors"], report["base"]["wer"]["total"]) == (6, 12)
    assert (
        "personalised  WER 50.0% (6/12, 95% interval"
        in cli("eval", "--video", folder, "--prompt", PROMPT).stdout
    )


def test_eval_lets_the_base_model_choose_among_the_prompts_phrases_too(tmp_path):
    stored = load_prompt(PROMPT)
    Prompt(replace(stored.header, tensors=(), phrases=("stop",)), {}).save(tmp_path / "empty.npz")
    folder = labelled_folder(tmp_path / "clips", [("01.mp4", "stop")])
    output = cli("eval", "--video", folder, "--prompt", tmp_path / "empty.npz", "--no-reject").stdout
    assert output.count("WER 0.0%") == 2


def test_crop_shows_a_clip_that_cannot_be_read(tmp_path, frames):
    video = write_video(tmp_path / "low.mp4", frames[:10, :172])
    assert "10 of them unreadable" in cli("crop", video, "--out", tmp_path / "lips.png").stdout


def test_crop_draws_every_frame(tmp_path):
    cli("crop", CLIP, "--out", tmp_path / "lips.png")
    assert cv2.imread(str(tmp_path / "lips.png")).shape == (5 * 112, 15 * 98, 3)


@pytest.mark.parametrize(
    ("target", "kind"),
    [(PROMPT, "prompt"), ("grid-tiny-1", "engine"), (FIXTURES / "v1/backbone", "backbone")],
)
def test_inspect_tells_the_three_artefacts_apart(target, kind):
    assert json.loads(cli("inspect", target, "--format", "json").stdout)["kind"] == kind
    assert f"kind: {kind}" in cli("inspect", target).stdout


@pytest.mark.parametrize(("target", "listing"), [(PROMPT, "tensors"), (FIXTURES / "v1/engine", "slots")])
def test_inspect_lists_tensors_only_on_request_and_always_in_json(target, listing):
    names = json.loads(cli("inspect", target, "--format", "json").stdout)[listing]
    brief, full = cli("inspect", target).stdout, cli("inspect", target, "--tensors").stdout
    assert names and all(f"{name}:" in full and f"{name}:" not in brief for name in names)
    assert brief.splitlines()[-1].startswith(f"{listing}: {len(names)} ")


def test_inspect_leads_with_a_prompts_backbone_and_how_well_it_reads():
    top = "\n".join(cli("inspect", PROMPT).stdout.splitlines()[:8])
    assert "backbone: grid-tiny-2" in top and "WER after" in top and "fingerprint" not in top


def test_inspect_shows_the_format_version_that_a_file_was_written_in(tmp_path):
    def version(target):
        return json.loads(cli("inspect", target, "--format", "json").stdout)["format version"]

    assert [version(FIXTURES / "v1" / name) for name in ("prompt.npz", "engine", "backbone")] == [1, 1, 1]
    assert version(random_backbone(tmp_path / "new", SMALL["tiny"], Tokenizer()).folder) > 1


def test_enroll_reports_counts_and_writes_the_prompt(tmp_path, enrol_for):
    enrol_for(steps=30)
    folder = labelled_folder(tmp_path / "clips", rows_of(ENROLL)[:10])
    result = cli("enroll", "--video", folder, "--method", "add+pad+cat", "--out", tmp_path / "alice.npz")
    assert result.stdout.count("/12, 95% interval") == 2
    assert "method: add+pad+cat" in cli("inspect", tmp_path / "alice.npz").stdout


def test_the_demo_leads_with_commands_fits_a_screen_and_never_asks_for_pytorch(monkeypatch):
    monkeypatch.delattr(extras, "has")
    output = cli("demo").output
    lines = output.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80 and "demo_clips" not in output
    assert "drawn face" in lines[0] and output.index("Own commands") < output.index("Sentences")
    right, rejected = (
        int(re.search(rf"(\d) of 8 {what}", output)[1]) for what in ("new takes", "are rejected")
    )
    base, personalised = map(int, re.search(r"(\d+)% without the prompt, and (\d+)%", output).groups())
    assert right >= 5 and f"{8 - right} offered to confirm, and 0 wrong" in output
    assert rejected == 8 and personalised < 0.75 * base and "paired test: helped" in output


def test_the_examples_run(tmp_path):
    def run(script, *arguments):
        command = [sys.executable, ROOT / "examples" / script, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stdout

    shutil.copy(PROMPT, tmp_path / "alice.npz")
    assert SAID in run("read_video.py", CLIP, "--prompt", "alice.npz")
    assert SAID in run("read_opencv_frames.py", CLIP, "--prompt", "alice.npz")
    assert "final: place" in run("stream_frames.py")
    bedside = run("bedside_aid.py").splitlines()
    assert [line.split(": ")[1] for line in bedside if "acted on" in line] == [
        "Call the nurse  -> acted on",
        "水をください  -> acted on",
    ]
    assert bedside[-1].endswith("Open the window")
    assert "--out" in run("enroll_user.py", "--help")
