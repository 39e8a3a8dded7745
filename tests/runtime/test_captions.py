from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vsr_runtime.text.captions import read_cues, utterances_of
from vsr_runtime.text.labels import read_labels
from vsr_sdk import LabelError


def stamp(seconds):
    return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}"


def vtt(*cues):
    return "WEBVTT\n\n" + "".join(f"{stamp(start)} --> {stamp(end)}\n{text}\n\n" for start, end, text in cues)


def srt(*cues):
    times = (f"{stamp(start)} --> {stamp(end)}".replace(".", ",") for start, end, _ in cues)
    return "".join(
        f"{n}\n{own}\n{cue[2]}\n\n" for n, (own, cue) in enumerate(zip(times, cues, strict=True), 1)
    )


def labels_of(folder, files):
    for name, text in {"talk.mp4": "", "other.mp4": "", "other.txt": "yes", **files}.items():
        (folder / name).write_bytes(text.encode())
    clips, left_out = read_labels(folder)
    return [(clip.text, clip.span) for clip in clips[1:]], " ".join(map(str, left_out))


def texts_of(subtitles):
    return [" ".join(cue.text for cue in cues) for _, cues in utterances_of(read_cues(subtitles))]


TWO = (0.8, 2.3, "bin blue"), (3.1, 4.0, "lay two")
CUT = [("bin blue", (0.3, 2.7)), ("lay two", (2.7, 4.5))]


@pytest.mark.parametrize(
    "files",
    [
        {"talk.srt": srt(*TWO)},
        {"TALK.SRT": "\ufeff\n" + srt(*TWO).replace("\n", "\r\n")},
        {"talk.srt": srt(*TWO).replace("\n", " \n").replace("bin ", "bin\u00a0")},
        {"talk.vtt": "WEBVTT \n \n" + srt(*TWO).replace(",", ".").replace("\n", " \n")},
        {"talk.srt": srt(*TWO).replace("1\n0", "0").replace("2\n0", "0")},
        {"talk.srt": srt(*TWO).replace("\n2\n", "\n\ufeff2\n") + "\x1a"},
        {"talk.srt": srt(*TWO).replace("\n\n", "\n").replace("bin ", "bin\\h")},
        {"talk.srt": srt(*TWO).replace("\n", "\r\r\n").replace(",800", ",8").replace("04,000", "03,1000")},
        {"talk.vtt": vtt(*TWO).replace(".", ",")},
        {"talk.vtt": vtt(TWO[0]) + "NOTE 0:01 --> 0:02\nis doubtful\n\n" + vtt(TWO[1])},
        {"talk.vtt": vtt(*TWO).replace("\n\n", "\n \nab-1\n")[:-5]},
        {"talk.en.vtt": vtt(*TWO), "talk.en-orig.vtt": vtt((0, 1, "no"))},
        {"talk.mp4.en-GB.vtt": vtt(*TWO[::-1])},
        {"talk.eng.srt": vtt(*TWO, (5, 6, "[Applause]"))},
        {"talk.srt": srt(*TWO), "talk.vtt": vtt(*TWO), "talk.txt": "Bin blue.\nLay 2."},
        {"talk.srt": srt(*TWO), "talk.txt": "a long transcript " * 200},
    ],
)
def test_subtitles_beside_a_video_label_and_cut_it(tmp_path, files):
    assert labels_of(tmp_path, files) == (CUT, "")


@pytest.mark.parametrize("subtitles", [srt(*TWO), "damaged"])
def test_a_txt_beats_subtitles_that_differ(tmp_path, subtitles):
    assert labels_of(tmp_path, {"talk.srt": subtitles, "talk.txt": "set red"}) == ([("set red", None)], "")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("talk.de.srt", srt(*TWO), "talk.de.srt: its name does not say that it is in English"),
        ("talk.srt", srt(TWO[0]) + "2\nno\n", "the one in line 5."),
        ("talk.srt", srt(TWO[0]) + "2\n00:00:03,0", "the one in line 5."),
        ("gone.srt", srt(*TWO), "gone.srt: this label has no clip"),
        ("talk.vtt", "WEBVTT\nKind: captions\n\n", "there are no cues"),
        ("talk.srt", "\n" + srt(*TWO).replace("03,100 -->", "03,100 ->"), "the one in line 7."),
        ("talk.vtt", vtt(*TWO).replace("00:00:03.100", "-3.1"), "the one in line 6."),
        ("talk.vtt", vtt(*TWO).replace("\n\n", "\n\nset red\n\n", 1), "the one in line 3."),
        ("talk.srt", "bin blue", "in talk.srt, some cues are not SubRip"),
        ("talk.srt", srt(*TWO).replace("00:00:03,100", "3.1"), "some cues are not SubRip"),
        ("talk.srt", srt((2, 1, "bin")), "ends before it starts"),
        ("talk.vtt", vtt((0, 1, "[Music]")), "only markup"),
    ],
)
def test_subtitles_that_cannot_be_used_get_their_cause(tmp_path, name, text, cause):
    clips, left_out = labels_of(tmp_path, {name: text})
    assert not clips and cause in left_out


@pytest.mark.parametrize(
    ("cues", "texts"),
    [
        (
            [(0, 1, "we went down to"), (1.1, 2, "the sea."), (2, 3, "It rained.")],
            ["we went down to the sea.", "It rained."],
        ),
        ([(0, 3, "Yes"), (3, 6, "Yes"), (6, 9, "Yes")], ["Yes"] * 3),
        ([(0, 4, "we went down to"), (1, 5, "the sea")], ["we went down to the sea"]),
        ([(0, 1, "<u>lay</u> two"), (1, 2, "lay <u>two</u>"), (2, 2.2, "lay two")], ["lay two"]),
        ([(0, 1, "Note: call Mum (phone rings) &amp; Dad")], ["Note: call Mum & Dad"]),
        ([(0, 2, "&gt;&gt; HOST: Hello [&nbsp;__&nbsp;]")], ["Hello"]),
        ([(0, 2, "Lights: on"), (3, 5, "Lights: off")], ["Lights: on", "Lights: off"]),
        ([(0, 2, "Ann: Hello."), (3, 4, "Bob: Hi."), (5, 6, "Ann: Bye.")], ["Hello.", "Hi.", "Bye."]),
        ([(0, 2, "\u266a la la la \u266a"), (3, 4, "[a door\nslams] Go")], ["Go"]),
        ([(1, 6, "Hello, my good old friend."), (2, 7, "Hi.")], ["Hello, my good old friend. Hi."]),
        ([(1, 6, "Hello."), (2, 7, "Hi.")], ["Hello.", "Hi."]),
        ([(0, 2, "<lang en>Hello</lang> <ruby>big<rt>bg</rt></ruby> {y:i}day")], ["Hello big day"]),
        ([(0, 2, "\u266a happy birthday\nto you \u266a"), (3, 4, "- \u266a la \u266a\n- Go")], ["Go"]),
        ([(0, 2, "# happy birthday #"), (3, 4, "[a door slams and"), (5, 6, "a dog barks] Go")], ["Go"]),
        ([(0, 3, "DR. NO: Hello there. MARY: Hi.")], ["Hello there. Hi."]),
        ([(0, 2, "SGT. MILLER: Go."), (3, 4, "U.S. OFFICIAL: bin<br>blue")], ["Go.", "bin blue"]),
        ([(0, 2, "\u266a\nHello there.\n\u266a"), (3, 5, "[sic) Go on.")], ["Hello there.", "[sic) Go on."]),
        ([(0.3, 0.9, "Hello there."), (0.9, 2, "Hi.")], ["Hello there.", "Hi."]),
        ([(0, 2, "HERE IS WHY: IT RAINS."), (3, 4, "ANN: SO?")], ["HERE IS WHY: IT RAINS.", "SO?"]),
        ([(0, 2, "lay\n \nwhite"), (3, 4, "bin\n\u00a0\nNOTE\n\n42")], ["lay white", "bin NOTE 42"]),
        ([(0, 2, "NURSE: okay"), (3, 4, "ANN: yes")], ["okay", "yes"]),
        ([(0, 2, "Call (James)"), (3, 4, "Volume (less)")], ["Call (James)", "Volume (less)"]),
        ([(0, 2, "Big Room: go on"), (3, 4, "Hall: go off")], ["Big Room: go on", "Hall: go off"]),
        ([(0, 2, "lay --> white")], ["lay --> white"]),
        ([(0.5, 2.5, "yes"), (4, 6, "yes\nplease")], ["yes", "yes please"]),
        ([(0, 2, "lay"), (3, 4, "bin"), (0, 2, "<i>lay</i>")], ["lay", "bin"]),
        ([(0, 2, "Volume (up)"), (3, 5, "Volume (down) (phone rings)")], ["Volume (up)", "Volume (down)"]),
        ([(0, 2, "Go (softly) on (DOOR). (a thud) Now (applause)")], ["Go on . Now"]),
        ([(0, 2, "TV: on"), (3, 5, "TV: volume up")], ["TV: on", "TV: volume up"]),
        ([(0, 2, "Fan: turn on"), (3, 5, "Hall light: dim it")], ["Fan: turn on", "Hall light: dim it"]),
    ],
)
def test_cues_become_whole_sentences_that_are_said_once(cues, texts):
    assert texts_of(srt(*cues)) == texts_of(vtt(*cues)) == texts


@pytest.mark.parametrize("name", ["Ann Lee", "jsmith", "Ann's iPhone", "Lee, Ann", "Ann de Wit (she/her)"])
def test_display_names_that_open_the_cues_are_not_speech(name):
    cues = (0, 2, f"{name}: lay white"), (3, 5, "Bo: Note: bin blue"), (6, 8, f"{name}: yes")
    assert texts_of(vtt(*cues)) == ["lay white", "Note: bin blue", "yes"]


@pytest.mark.parametrize(
    "pair",
    [("Volume [up]", "Volume [down]"), ("Call (kids)", "Call (parents)"), ("TV: On", "FAN: On")],
)
def test_cues_that_differ_only_in_a_possible_tag_never_become_one_label(tmp_path, pair):
    files = {"talk.srt": srt((0, 1, pair[0])), "two.mp4": "", "two.srt": srt((0, 1, pair[1]))}
    clips, left_out = labels_of(tmp_path, files)
    assert not clips and all(f"{text!r} and a different label" in left_out for text in pair)


def test_takes_that_differ_in_a_plain_sound_tag_are_one_label(tmp_path):
    takes = srt((0, 1, "Water"), (3, 4, "Water (phone rings twice)"), (6, 7, "[Music] <i>Water</i>"))
    clips, left_out = labels_of(tmp_path, {"talk.srt": takes})
    assert ([text for text, _ in clips], left_out) == (["Water"] * 3, "")


@pytest.mark.parametrize("name", ["talk.es.srt", "talk.en.forced.srt", "talk.mp4.es.srt"])
@pytest.mark.parametrize("rows", ["talk.mp4,,Ann", "other.mp4,yes,Bo"])
def test_subtitles_with_another_tag_are_named_beside_a_table(tmp_path, name, rows):
    files = {name: srt(*TWO), "metadata.csv": f"file_name,text,speaker\n{rows}\n"}
    clips, left_out = labels_of(tmp_path, files)
    assert not clips and f"{name}: its name does not say that it is in English" in left_out
    assert "call it talk.srt" in left_out


LINES = st.lists(
    st.lists(st.sampled_from(["no", "bin", "please"]), min_size=1, max_size=4), min_size=1, max_size=20
)


@given(LINES, st.randoms())
def test_rolling_captions_give_each_word_once_at_its_time(lines, random):
    cues, starts, now, above = [], [], 0.0, random.choice(["", " "])
    for words in lines:
        own = [round(now + 0.3 * index, 3) for index in range(len(words))]
        timed = "".join(f"<{stamp(at)}><c> {word}</c>" for at, word in zip(own[1:], words[1:], strict=True))
        end = own[-1] + random.choice([0.3, 4])
        cues += [(now, end, f"{above}\n{words[0]}{timed}"), (end, end + 0.01, f"{' '.join(words)}\n ")]
        starts, now, above = starts + own, end + 0.01, " ".join(words)
    found = read_cues(vtt(*cues))
    assert [cue.text for cue in found] == [word for words in lines for word in words]
    assert [cue.start for cue in found] == pytest.approx(starts, abs=0.002)
    utterances = list(utterances_of(found))
    assert [cue for _, own in utterances for cue in own] == found
    assert all(a <= own[0].start and own[-1].end <= b + 0.001 <= a + 13.01 for (a, b), own in utterances)
    assert all(one[0][1] <= other[0][0] for one, other in pairwise(utterances))


@given(st.lists(st.sampled_from([*"\n <>[]a1", "\n\n", "00:00:01,000", "00:02.000", " --> ", "<00:09.000>"])))
def test_any_text_is_read_or_gets_a_label_error(parts):
    for start in (vtt(*TWO).strip(), srt(*TWO).strip(), ""):
        with suppress(LabelError):
            assert all(0 <= a <= b for (a, b), _ in utterances_of(read_cues(start + "".join(parts))))
