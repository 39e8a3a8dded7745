import shutil

from helpers import SHARED, cli, needs_real_video
from preparation_fixtures import FACE_MODEL, needs_face_model, table

pytestmark = [needs_real_video, needs_face_model]


def add_clips(folder, *takes):
    """Under names that say nothing of who is in them."""
    folder.mkdir(exist_ok=True)
    for person, take in takes:
        copy = folder / f"{len(list(folder.glob('*.mp4'))):02}.mp4"
        shutil.copy(sorted(SHARED.glob(f"grid/train/{person}_*.mp4"))[take], copy)
        copy.with_suffix(".txt").write_text("some words")


def test_speakers_are_told_apart_known_again_and_found_in_another_corpus(tmp_path):
    raw, other, out = tmp_path / "raw", tmp_path / "other", tmp_path / "corpus"
    command = ("prepare", raw, "--out", out, "--face-model", FACE_MODEL, "--workers", 1)
    add_clips(raw, ("s3", 0), ("s5", 0), ("s30", 0), ("s5", 1), ("s3", 1))
    cli(*command)
    assert [row["speaker"][-1] for row in table(out / "metadata.csv")] == list("12321")

    (out / "metadata.csv").write_text((out / "metadata.csv").read_text().replace("speaker0002", "Sam"))
    add_clips(raw, ("s5", 2), ("s32", 0))
    add_clips(other, ("s33", 0), ("s5", 3))
    cli(*command, "--against", other)
    speakers = [row["speaker"] for row in table(out / "metadata.csv")]
    assert speakers[5] == "Sam" and speakers[6] not in speakers[:6]
    shared = [(row["speaker"], row["known_there_as"]) for row in table(out / "shared_speakers.csv")]
    assert shared == [("Sam", str(other / "01.mp4"))]
