import bz2
import sys
from itertools import combinations, pairwise, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from preparation_fixtures import FACE_MODEL, needs_face_model
from vsr_runtime.text.captions import Cue
from vsr_runtime.text.normalisation import spoken_words
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_runtime.vision.frames import Frame
from vsr_sdk import VsrError
from vsr_train.data.corpus import Corpus, characters_for
from vsr_train.data.transcribe.word_alignment import first_steps, word_spans
from vsr_train.preparation.clustering import THRESHOLD, Groups, cluster
from vsr_train.preparation.face_network import FaceNetwork
from vsr_train.preparation.held_out import PARTS, Division, divide
from vsr_train.preparation.neighbours import nearest_neighbours
from vsr_train.preparation.recordings import find_recordings
from vsr_train.preparation.records import ClipRecord, Record
from vsr_train.preparation.segments import Utterance, between_cues, between_pauses, segments_of
from vsr_train.preparation.shots import FaceTrack, ShotCounter
from vsr_train.preparation.speakers import Appearance, identities
from vsr_train.preparation.summary import summary_tables
from vsr_train.preparation.tables import Entry, read_entries, write_entries

SEEDS = st.integers(0, 10_000)


def one_face_each(points):
    return Groups.of_clips(np.float32(points), np.zeros(len(points), np.float32))


@given(SEEDS)
def test_the_distance_of_groups_is_that_of_all_their_pairs_however_they_were_joined(seed):
    points = np.random.default_rng(seed).normal(size=(9, 4))
    groups = one_face_each(points).pooled(np.array([0, 0, 0, 1, 1, 2, 2, 2, 2]))
    groups.absorb(0, 1)
    squares = [((one - other) ** 2).sum() for one, other in product(points[:5], points[5:])]
    assert groups.distance(0, 2) == pytest.approx(np.sqrt(np.mean(squares)), rel=1e-4)


@pytest.mark.parametrize("clips", [0, 1, 300, 5000])
def test_people_are_found_across_their_sittings(clips):
    rng, people = np.random.default_rng(clips), clips // 60 + 1
    sittings = np.repeat(rng.normal(0, 0.05, (people, 128)), 3, 0) + rng.normal(0, 0.018, (3 * people, 128))
    sitting = rng.integers(3 * people, size=clips)
    faces = one_face_each(sittings[sitting] + rng.normal(0, 0.003, (clips, 128)))
    found = cluster(faces, np.full(clips, -1), THRESHOLD)
    assert len(set(zip(found, sitting // 3, strict=True))) == len(set(found)) == len(set(sitting // 3))


@given(SEEDS, st.integers(1, 30))
def test_among_few_points_the_neighbours_are_the_true_ones(seed, count):
    queries, points = np.split(np.random.default_rng(seed).standard_normal((5 + count, 3), np.float32), [5])
    squares, nearest = nearest_neighbours(queries, points, 4)
    true = ((queries[:, None] - points) ** 2).sum(axis=2)
    assert nearest[:, :count].tolist() == true.argsort(axis=1)[:, :4].tolist()
    assert squares[:, :count] == pytest.approx(np.sort(true)[:, :4], abs=1e-4)
    assert np.isinf(squares[:, count:]).all()


def test_among_many_points_nearly_all_neighbours_are_found_with_no_second_openmp(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    points = np.random.default_rng(0).standard_normal((3000, 4), np.float32)
    true = ((points[:200, None] - points) ** 2).sum(axis=2).argsort(axis=1)[:, :4]
    assert (nearest_neighbours(points[:200], points, 4)[1] == true).mean() > 0.95
    assert cluster(one_face_each([[0.0], [0.1]]), np.full(2, -1), THRESHOLD).tolist() == [0, 0]


def test_a_face_between_two_people_does_not_join_them_and_known_people_never_merge():
    line = one_face_each([[0.0]] * 5 + [[0.29]] + [[0.6]] * 5)
    assert cluster(line, np.full(11, -1), THRESHOLD).tolist() == [0] * 6 + [1] * 5
    twins = one_face_each([[0.0], [0.1], [0.12], [5.0]])
    assert cluster(twins, np.array([1, 0, -1, -1]), THRESHOLD).tolist() == [1, 0, 0, 2]


def test_speakers_who_may_be_one_person_are_listed_and_a_clip_without_a_face_gets_nobody():
    clips = [Appearance(key, Path(key), "") for key in "abcd"]
    faces = Groups.of_clips(np.float32([[0], [3], [0.5], [np.nan]]), np.float32([0, 0, 0, np.nan]))
    found = identities((clips, faces), {}, THRESHOLD)
    assert list(found.speakers) == list("abc") and found.lookalikes == [("speaker0001", "speaker0003", 0.5)]


@needs_face_model
def test_the_face_network_gives_dlibs_own_values(tmp_path):
    chip = (np.indices((150, 150, 3)) * np.array([3, 5, 70])[:, None, None, None]).sum(0).astype(np.uint8)
    from_dlib = [-0.08712, -0.14669, -0.14025, 0.05798, 0.22336, -0.15278, -0.13821, 0.25646]
    assert FaceNetwork(FACE_MODEL).embed(chip[None])[0, ::16] == pytest.approx(from_dlib, abs=1e-4)
    start = FACE_MODEL.read_bytes()[:100_000]
    for data in (b"", start, bz2.compress(start), bz2.compress(start)[:500], b"<html>Not found</html>"):
        (tmp_path / "face.dat").write_bytes(data)
        with pytest.raises(VsrError, match=r"not dlib's whole face network.*dlib-models"):
            FaceNetwork(tmp_path / "face.dat")


@given(SEEDS, st.integers(1, 4), st.integers(4, 8))
def test_tokens_take_the_best_of_all_paths_through_the_sound(seed, rows, steps):
    scores = np.random.default_rng(seed).normal(size=(rows, steps))

    def total(starts):
        return sum(scores[row, a:b].sum() for row, (a, b) in enumerate(pairwise([*starts, steps])))

    best = max(((0, *rest) for rest in combinations(range(1, steps), rows - 1)), key=total)
    assert tuple(first_steps(scores)) == best


def test_a_word_spans_its_tokens_without_the_silence_beside_them():
    attention = np.repeat(np.eye(4), [20, 10, 40, 30], axis=1)[None]
    loud = np.repeat([False, True, False, True, False], [10, 20, 15, 20, 35])
    assert word_spans(attention, [2, 1], loud) == ((0.2, 0.6), (0.9, 1.3))


def track(start, end, moving=True):
    return FaceTrack(start, [moving] * (end - start), [(50.0, 50.0, 40.0)] * (end - start))


@given(SEEDS)
def test_a_clip_holds_exactly_its_words_and_never_crosses_a_cut(seed):
    rng = np.random.default_rng(seed)
    times = tuple(map(tuple, np.cumsum(rng.uniform([0, 0.1], [0.6, 0.6], (60, 2))).reshape(-1, 2).tolist()))
    words = ["w" + "".join(letters) for letters in product("abcd", repeat=3)][:60]
    edges = [0, *sorted(set(rng.integers(1, 1000, 4).tolist())), 2000]
    tracks, kept = [track(*pair) for pair in pairwise(edges)], []
    for utterance in between_pauses(" ".join(words), times):
        for one in segments_of(utterance, tracks):
            overlaps = [min(end, one.end / 25) - max(start, one.first / 25) for start, end in times]
            own = one.said.text.split()
            for word, overlap, (start, end) in zip(words, overlaps, times, strict=True):
                assert overlap > end - start - 0.085 if word in own else overlap < 0.045
            assert one.end - one.first <= 13 * 25 + 1 and not any(
                one.first < edge < one.end for edge in edges
            )
            kept += own
    assert len(kept) == len(set(kept)) >= 50


def test_speech_without_a_pause_is_cut_into_long_clips():
    times = tuple((index / 2, (index + 1) / 2) for index in range(60))
    assert [len(one.text.split()) for one in between_pauses("la " * 60, times)] == [24, 24, 12]


def test_a_voice_over_still_lips_gives_no_clip():
    said = Utterance((0, 2), "hello there", ((0.5, 1), (1, 1.5)))
    assert [len(list(segments_of(said, [track(0, 50, moving)]))) for moving in (True, False)] == [1, 0]


def test_a_subtitle_needs_moving_lips_for_its_speech_and_is_never_split_by_a_cut():
    def texts(cues, *tracks):
        return [one.said.text for said in between_cues(cues, 60) for one in segments_of(said, tracks)]

    lingering, twitch = track(0, 100, False), track(0, 100, False)
    lingering.moving[10:22], twitch.moving[10:14] = [True] * 12, [True] * 4
    assert [texts([Cue(0, 4, "good morning")], one) for one in (lingering, twitch)] == [["good morning"], []]
    cues = [Cue(0, 1, "we went down to"), Cue(1, 2, "the sea and then"), Cue(2, 3, "we came back")]
    assert texts(cues, track(0, 37), track(37, 100)) == ["we went down to", "we came back"]


def a_corpus_with(folder, text, times=None):
    (folder / "metadata.csv").unlink(missing_ok=True)
    (folder / "a.mp4").touch()
    (folder / "b.mp4").touch()
    clips = [
        ClipRecord(name="a.mp4", start=0, end=4, text=text, source="given", word_times=times),
        ClipRecord(name="b.mp4", start=0, end=4, text="hello", source="given"),
    ]
    records = [Record(recording="", label="", clips=clips)]
    write_entries(folder, read_entries(folder, records), records)
    return records


LABELS = st.lists(
    st.sampled_from([*"-+=@&%'\",; 5a\u00e9\u0436<>", "[Music]", "<i>", "&amp;"]) | st.characters()
)


@settings(max_examples=60)
@given(LABELS.map("".join), st.lists(st.floats(0, 5), min_size=4, max_size=4))
@example("-5 degrees", [0, 1, 1, 2])
@example("email @c", [0, 1, 1, 2])
@example("Play [Music]", [1, 2, 0, 1])
@example("la " * 60, [0, 1, 1, 2])
def test_what_prepare_writes_train_takes_unchanged_and_a_second_run_keeps(tmp_path_factory, text, times):
    folder = tmp_path_factory.mktemp("written")
    records = a_corpus_with(folder, text, (tuple(times[:2]), tuple(times[2:])))
    written, entry = (folder / "metadata.csv").read_bytes(), read_entries(folder, records)[0]
    write_entries(folder, read_entries(folder, records), records)
    assert (folder / "metadata.csv").read_bytes() == written
    *taken, _ = Corpus(folder).read()[0]["train"]
    if taken:
        assert taken[0].words == spoken_words(text) and entry.source == "given"
        assert len(Tokenizer(characters_for(taken[0].words)).encode(taken[0].words)) <= 100
    else:
        assert entry.text == "" and (entry.source.startswith("no text: ") or not spoken_words(text))


def test_a_symbol_empties_a_given_text_with_the_reason_and_is_refused_in_a_correction(tmp_path):
    records, path = a_corpus_with(tmp_path, "at @c"), tmp_path / "metadata.csv"
    assert "no text: '@' in '@c' is outside the alphabet" in path.read_text()
    path.write_text("file_name,text,speaker\na.mp4,'-5 \u0436,\n", "utf-8")
    assert read_entries(tmp_path, records)[0].words == ("minus", "five", "\u0436")
    path.write_text("file_name,text,speaker\na.mp4,=my words,\n")
    with pytest.raises(VsrError, match="line 2: '=' in '=my'"):
        read_entries(tmp_path, records)


def test_a_cut_starts_a_shot_and_a_fast_pan_does_not():
    scene = np.repeat(
        np.repeat(np.random.default_rng(0).integers(0, 255, (8, 60, 3), np.uint8), 16, 0), 16, 1
    )
    pan = [scene[:, at : at + 128] for at in range(0, 40, 2)]
    pictures = [*pan, *[scene[:, 500:628].copy() for _ in range(3)], scene[:64, 500:564]]
    assert list(map(ShotCounter(), map(Frame, pictures))) == [0] * 20 + [1] * 3 + [2]


def entries_of(counts, text=lambda speaker, index: "hello"):
    def clip(speaker, index):
        return ClipRecord(name=f"{speaker}-{index}.mp4", start=0, end=6, text="", source="")

    return [
        Entry(clip(speaker, index), "", text(speaker, index), f"p{speaker}")
        for speaker, count in enumerate(counts)
        for index in range(count)
    ]


@settings(max_examples=60)
@given(st.lists(st.integers(1, 20), min_size=2, max_size=25), st.integers(0, 9))
def test_held_out_speakers_never_train_and_more_clips_move_nothing(counts, more):
    entries = entries_of(counts)
    division = divide(entries, Division({}, {}), None)
    splits = {
        name: [division.split_of(one) for one in entries if one.speaker == name]
        for name in division.of_speaker
    }
    held = [own for own in splits.values() if set(own) != {"train"}]
    assert len(held) == min(-(-len(counts) // 10), sum(count >= 7 for count in counts))
    assert all(set(own) == set(PARTS) and own.count("enroll") >= 5 for own in held)
    later = divide(entries_of([count + more for count in counts] + [30]), division, None)
    assert all(later.split_of(one) == division.split_of(one) for one in entries)


def test_the_main_speaker_and_those_of_another_corpus_are_not_held_out():
    division = divide(entries_of([200, 20, 10]), Division({}, {}), 1, seen=["P1"])
    assert division.of_speaker == {"p0": "train", "p1": "train", "p2": "test"}


def test_the_summary_counts_minutes_words_and_their_overlap():
    entries = entries_of(
        [30, 10], lambda speaker, index: "a b" if not speaker else "b c d e" if index < 9 else "e f"
    )
    splits, held = summary_tables(entries, divide(entries, Division({}, {}), 1), [])
    assert splits.rows[:2] == [
        ("train", "1", "30", "3.0", "2", "-"),
        ("enroll", "1", "7", "0.7", "4", "0.25"),
    ]
    assert held.rows[-1] == ("p1", "test", "1", "0.1", "2", "0.50")


def test_each_corpus_layout_keeps_its_texts_speakers_and_word_times(tmp_path):
    layouts = {
        "grid": {
            "s2/a.mpg": "",
            "alignments/s2/a.align": "0 5000 sil\n5000 10000 bin",
            "own/b.mp4": "",
            "own/b.txt": "Hi",
        },
        "lrw": {"ABOUT/val/ABOUT_1.mp4": "", "ABOUT/val/ABOUT_1.txt": "Channel: One\nDuration: 0.4 seconds"},
        "lrs": {
            "x/1.mp4": "",
            "x/1.txt": "Text:  AT 21\nConf:  4\n\nWORD START END ASDSCORE\n"
            "AT 0.10 0.20 5.1\n21 0.20 0.60 -1.0",
        },
        "raw": {"ann/train/talk.MOV": "", "ann/notes.txt": "bring a lamp", "out/clips/c.mp4": ""},
        "table": {"a/b/c.mp4": "", "Metadata.csv": "File;Text;Speaker\r\na\\b\\c.mp4;Yes;Ann\r\n;;"},
    }
    found = {}
    for layout, files in layouts.items():
        for name, text in files.items():
            (tmp_path / layout / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / layout / name).write_text(text)
        clips, left_out = find_recordings(tmp_path / layout, tmp_path / layout / "out")
        found[layout] = [(clip.text, clip.speaker, clip.word_times) for clip in clips] + left_out
    assert found == {
        "grid": [("Hi", "", None), ("bin", "s2", ((0.2, 0.4),))],
        "lrw": [("ABOUT", "", None)],
        "lrs": [("AT 21", "", ((0.1, 0.2), (0.2, 0.4), (0.4, 0.6)))],
        "raw": [("", "", None)],
        "table": [("Yes", "Ann", None)],
    }
