import numpy as np
import pytest

from ctc_reference import LETTERS
from helpers import ENROLL, labelled_folder, rows_of, without_the_held_out_check
from training_fixtures import enrol
from vsr_runtime.enrolment import user_text
from vsr_runtime.enrolment.user_text import MAX_TEXT_BYTES, read_user_text
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_sdk import LabelError, LipClip, Recognizer
from vsr_train.enrolment.tuning import TuningSettings


def test_a_text_counts_the_same_however_it_was_saved(tmp_path):
    (tmp_path / "clean.txt").write_text("call maya\nroom two\n")
    (tmp_path / "saved.txt").write_bytes("\r\n  Call MAYA!  Room 2.\r\n\r\n水 =\r\n".encode("utf-8-sig"))
    assert read_user_text(tmp_path / "saved.txt", LETTERS) == read_user_text(tmp_path / "clean.txt", LETTERS)
    for content, message in (("日本語", "no word here"), ("a " * MAX_TEXT_BYTES, "limit of 5 MB")):
        (tmp_path / "bad.txt").write_text(content, encoding="utf-8")
        with pytest.raises(LabelError, match=message):
            read_user_text(tmp_path / "bad.txt", LETTERS)


@without_the_held_out_check()
def test_a_large_text_travels_in_the_prompt_within_its_size_and_sways_the_reader(
    tmp_path, test_takes, monkeypatch
):
    monkeypatch.setattr(user_text, "USUAL_BYTES", 15_000)
    take, rng = test_takes[0], np.random.default_rng(0)
    others = [" ".join("".join(rng.choice(list("abcdefgh"), 6)) for _ in range(5)) for _ in range(2000)]
    (tmp_path / "mine.txt").write_text("\n".join([take.text] * 500 + others))
    clips, settings = (
        labelled_folder(tmp_path / "clips", rows_of(ENROLL)[:5]),
        TuningSettings(1, rate_scale=0),
    )
    report = enrol(clips, tmp_path / "alice.npz", settings, text=tmp_path / "mine.txt", method="add")
    assert report.size <= 15_000 and 500 < report.habits == len(load_prompt(report.path).header.habits) < 5000
    reader, clip = Recognizer(prompt=report.path, free=True), LipClip(take.crops)
    right = [len(set(one.read(clip).text.split()) & set(take.words)) for one in (reader, reader.unadapted())]
    assert right[0] > right[1]
