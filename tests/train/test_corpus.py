from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vsr_sdk import LabelError
from vsr_train.data.corpus import Corpus
from vsr_train.study.speakers import speakers_held_out_of

ALIGN = "0 5000 sil\n5000 10000 {}\n10000 20000 now\n20000 75000 sil\n"
SPEAKERS = {"s1": "bin", "s3": "lay", "s20": "set"}


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def grid(root, video="{}/{}.mpg", align="alignments/{}/{}.align"):
    """Speakers share file names, as they do in the corpus."""
    for speaker, word in SPEAKERS.items():
        for stem in ("aaa", "bbb"):
            make(root, {video.format(speaker, stem): "", align.format(speaker, stem): ALIGN.format(word)})
    return root


def speakers_by_split(corpus):
    return {name: sorted(clip.speaker for clip in clips) for name, clips in corpus.read()[0].items() if clips}


@pytest.mark.parametrize(
    "layout", [("{}/{}.mpg", "alignments/{}/{}.align"), ("{}/video/mpg_6000/{}.mpg", "{}/align/{}.align")]
)
def test_grid_is_read_as_published_and_its_unseen_split_is_built_in(tmp_path, layout):
    make(grid(tmp_path, *layout), {layout[0].format("s3", "extra"): "", "s3/Thumbs.db": ""})
    splits, left_out = Corpus(tmp_path, splits="grid-unseen").read()
    assert {(clip.speaker, clip.words) for clip in splits["train"]} == {("s3", ("lay", "now"))}
    assert {clip.speaker for clip in splits["test"]} == {"s1", "s20"}
    assert splits["train"][0].word_times == ((0.2, 0.4), (0.4, 0.8))
    assert [Path(problem.file).name for problem in left_out] == ["extra.mpg"]


def test_a_test_speakers_clips_are_halved_for_a_study(tmp_path):
    people = speakers_held_out_of(Corpus(grid(tmp_path), splits="grid-unseen"))
    assert [(one.name, len(one.enroll), len(one.test)) for one in people] == [("s1", 1, 1), ("s20", 1, 1)]
    assert people[0].enroll != people[0].test


def test_lrw_is_read_as_published_and_a_splits_file_can_name_its_speakers(tmp_path):
    parts = ("train", "val", "test")
    lrw = make(tmp_path / "lrw", {f"lipread_mp4/ABOUT/{part}/ABOUT_00001.mp4": "" for part in parts})
    splits, _ = Corpus(lrw).read()
    assert [splits[name][0].path.parent.name for name in ("train", "validation", "test")] == list(parts)
    assert splits["train"][0].words == ("about",)
    make(
        tmp_path, {"id.csv": "LRW-ID\nFile;Speaker;Split\r\nABOUT\\test\\about_00001;p7;Adaptation\r\n;;\r\n"}
    )
    assert speakers_by_split(Corpus(lrw, splits=tmp_path / "id.csv"))["enroll"] == ["p7"]


@given(st.lists(st.sampled_from(["train", "validation", "test"]), min_size=3, max_size=3))
def test_every_clip_lands_in_its_speakers_split(tmp_path_factory, names):
    root = tmp_path_factory.getbasetemp() / "splits"
    rows = "".join(f"{speaker.upper()},{name}\n" for speaker, name in zip(SPEAKERS, names, strict=True))
    make(root, {"splits.csv": f"speaker,split\n{rows}"})
    found = speakers_by_split(Corpus(grid(root), splits=root / "splits.csv"))
    assert all(found[name].count(speaker) == 2 for speaker, name in zip(SPEAKERS, names, strict=True))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("speaker,split\ns11,test", "no clip has the speaker 's11'"),
        ("speaker,split\ns1,tset", "no split"),
        ("speaker,split\ns1,test\ns1,train", "line 3: s1 is in both"),
        ("file_name,split\naaa.mpg,test", "fits several clips"),
        ("file_name,split\ns1/zzz.mpg,test", "not a labelled clip"),
        ("speaker,split\n", "no rows"),
    ],
)
def test_a_splits_file_that_could_leak_test_clips_into_training_is_refused(tmp_path, rows, cause):
    make(grid(tmp_path), {"splits.csv": rows})
    with pytest.raises(LabelError, match=cause):
        Corpus(tmp_path, splits=tmp_path / "splits.csv").read()


def test_word_times_must_agree_with_the_labels(tmp_path):
    make(tmp_path, {"a.mp4": "", "a.txt": "bin now", "t.csv": "file_name;word;start;end\na.mp4;now;1;1,5\n"})
    with pytest.raises(LabelError, match="not those of its label"):
        Corpus(tmp_path, word_times=tmp_path / "t.csv").read()
    make(tmp_path, {"t.csv": (tmp_path / "t.csv").read_text() + "a.mp4;Bin;0,5;1\n"})
    assert Corpus(tmp_path, word_times=tmp_path / "t.csv").read()[0]["train"][0].word_times == (
        (0.5, 1),
        (1, 1.5),
    )
