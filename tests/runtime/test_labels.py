import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import PROMPT
from vsr_runtime.text.labels import read_labels
from vsr_runtime.text.markup import escape_markup, label_text
from vsr_runtime.text.sidecar import said_in
from vsr_runtime.text.table import read_table
from vsr_sdk import LabelError, Recognizer
from vsr_sdk.recording.label_table import LabelTable

CLEAN = {"a.mp4": ("bin", "blue"), "Zoë b.MOV": ("lay", "two")}


def folder_with(folder, files):
    for name, content in {**dict.fromkeys(CLEAN, ""), **files}.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def labels_in(folder, labels=None):
    clips, left_out = read_labels(folder, labels)
    return {clip.path.name: clip.words for clip in clips}, list(map(str, left_out))


@pytest.mark.parametrize(
    "files",
    [
        {"metadata.csv": "file_name,text\na.mp4,bin blue\nZoë b.MOV,lay two\n"},
        {"Metadata.CSV": "\ufeffFile Name;Text\r\nA.MP4;Bin blue.\r\n;\r\nZoe\u0308 b.mov;lay 2\r\n"},
        {"metadata.csv": "My clips,,\n\ntext,file_name,\nbin blue,./a.mp4,\n\nlay two,Zoë b,\n"},
        {"metadata.csv": "sep=;\nfile;transcript\nC:\\clips\\a.mp4;bin blue\nZoë b.MOV;lay two"},
        {"metadata.csv": 'file_name, text\ra.mp4, bin, blue\r"Zoë b.MOV", "lay\ntwo"\r'},
        {"metadata.tsv": "file_name\ttext\na.mp4\tbin blue\nfile_name\ttext\nZoë b.MOV\tlay two\n"},
        {"metadata.jsonl": '{"file_name":"a.mp4","text":"bin blue"}\n\n{"File":"Zoë b.MOV","Text":"lay 2"}'},
        {"a.txt": "Bin blue\n", "Zoë b.align": "0 10 sil\n10 20 lay\n20 25 sp\n25 30 two\n", "._a.mp4": ""},
    ],
)
def test_labels_as_people_save_them_read_as_clean_ones(tmp_path, files):
    assert labels_in(folder_with(tmp_path, files)) == (CLEAN, [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a.mp4,bin blue\n", "no header row"),
        ("Clips\nfile_name;words\na.mp4;bin\n", "line 2: the column 'text' is missing.*'file_name', 'words'"),
        ("name,text\na.mp4,bin\n", "the column 'file_name' is missing"),
        ("file_name,text\na.mp4,bin\n".encode("utf-16"), "not UTF-8"),
        ("file_name,text\nZoë b.MOV,lay\n".encode("cp1252"), "not UTF-8"),
        ("file_name,sentence,label\na.mp4,x,y\n", "could each be the text"),
        ('file_name,text\na.mp4,"bin\nZoë b.MOV,lay\n', "line 2: a quote is not closed"),
        ("file_name,text\na.mp4,bin blue,retake\n", "line 2: the row has more cells"),
        ("text,file_name\nbin, blue,a.mp4\n", "line 2: the row has more cells"),
    ],
)
def test_an_ambiguous_label_file_gets_its_cause(tmp_path, content, cause):
    with pytest.raises(LabelError, match=f"metadata.csv.*{cause}"):
        read_labels(folder_with(tmp_path, {"metadata.csv": content}))


def test_clips_and_labels_without_a_partner_are_named(tmp_path):
    rows = "file_name,text\na.mp4,bin blue\ngone.mp4,lay\nc.mp4,one\nc.mp4,two\nd.mp4,\n"
    found, left_out = labels_in(folder_with(tmp_path, {"metadata.csv": rows, "c.mp4": "", "d.mp4": ""}))
    assert list(found) == ["a.mp4"]
    causes = {
        "gone.mp4": "has no clip",
        "Zoë b.MOV": "no label",
        "c.mp4": "lines 4 and 5",
        "d.mp4": "no label",
    }
    assert all(any(name in line and cause in line for line in left_out) for name, cause in causes.items())


def test_a_row_for_another_folder_labels_no_clip_here(tmp_path):
    rows = f"file_name,text\n{tmp_path.name}/a.mp4,bin blue\nother/a.mp4,set\nother/Zoë b.MOV,lay\n"
    assert labels_in(folder_with(tmp_path, {"metadata.csv": rows}))[0] == {"a.mp4": ("bin", "blue")}


CELL = st.text("ab ,;\t|\"'é", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELL, CELL), max_size=5), st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]))
def test_any_table_that_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator, newline):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows([("file_name", "text"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    assert [tuple(row.cells.values()) for row in read_table(path, {"file_name": (), "text": ()})] == rows


@given(st.text('ab,;"\n\r\t{}:\\', max_size=40), st.sampled_from(["any.csv", "any.jsonl"]))
def test_any_text_is_read_or_gets_a_label_error(tmp_path_factory, text, name):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text("a,b\n" * name.endswith("csv") + text)
    try:
        assert all(row.cells.keys() == {"a", "b"} for row in read_table(path, {"a": (), "b": ()}))
    except LabelError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "Text:  BIN BLUE\nConf:  4\n",
        "Text:  BIN BLUE\n",
        "Text:  BIN {NS} BLUE\r\nConf:  2\r\n\r\nWORD\tSTART\tEND\tASDSCORE\r\nBIN\t0.1\t0.3\t5.1\r\n",
        "[00:00.000 --> 00:02.000]  bin\n[00:02.000 --> 00:03.000]  blue",
        "[0.00s -> 1.50s] bin blue",
        "1\n00:00:00,000 --> 00:00:01,000\nbin\n\n2\n00:00:01,000 --> 00:00:02,000\nblue\n",
        "WEBVTT\n\n00:00.000 --> 00:01.000 align:start\nbin blue\n",
        "0:00\nbin\n0:02\nblue\n",
        "00:00:01 - 00:00:03: bin blue",
        "(00:01) bin blue",
        "0.500000\t1.250000\tbin blue\n",
        "0 46797 Bin blue.\n",
        "0 23750 sil\n23750 29500 bin\n29500 34000 blue\n34000 74500 sil\n",
    ],
)
def test_fields_and_times_in_a_txt_are_not_taken_for_speech(tmp_path, text):
    assert labels_in(folder_with(tmp_path, {"a.txt": text, "Zoë b.txt": "lay two"})) == (CLEAN, [])


@pytest.mark.parametrize("text", ["7:05 is fine", "1 2 3", "2", "3.5 litres", "Text: call me", "(2) go"])
def test_what_only_looks_like_a_time_or_a_field_is_speech(text):
    assert said_in(text) == text


def test_a_txt_of_fields_without_a_text_is_named(tmp_path):
    _, left_out = labels_in(
        folder_with(tmp_path, {"a.txt": "Channel: One\nDuration: 0.4", "Zoë b.txt": "lay"})
    )
    assert "a.mp4: its .txt has fields such as 'Channel', but no `Text:`" in left_out[0]


@given(
    st.lists(st.tuples(st.floats(0, 59), st.sampled_from(["bin blue", "2 red", "at 7:05"])), max_size=4),
    st.sampled_from(
        ["[00:{0:06.3f} --> 00:{0:06.3f}] ", "{0:.2f}\t{0:.2f}\t", "9\n00:00:{0:06.3f} --> 1:00:00\n"]
    ),
)
def test_any_timed_lines_give_their_words(cues, times):
    written = "\n".join(times.format(start) + said for start, said in cues)
    assert said_in(written).split() == " ".join(said for _, said in cues).split()


def test_a_label_with_a_number_that_has_several_readings_is_named(tmp_path):
    clips, _ = read_labels(folder_with(tmp_path, {"a.txt": "Room 101", "Zoë b.txt": "F2, the 21st of 99"}))
    notes = {clip.path.name: clip.ambiguity for clip in clips}
    assert "a.mp4: 'Room 101' is taken as 'room one hundred and one'" in notes["a.mp4"]
    assert notes["Zoë b.MOV"] is None


def as_txt_and_in_a_table(folder, text):
    table = io.StringIO()
    csv.writer(table).writerows([("file_name", "text"), ("Zoë b.MOV", text)])
    return read_labels(folder_with(folder, {"a.txt": text, "metadata.csv": table.getvalue()}))[0]


@pytest.mark.parametrize(
    "text",
    [
        "[SPEAKER_00]: Bin blue.",
        "Speaker 1: bin blue",
        "[Music] bin [inaudible 00:12] blue [BLANK_AUDIO]",
        "(upbeat music) bin [clears throat] blue *coughs* <unk>",
        '<v Ann><i>b</i>in</v> <font color="#fff">blue</font>',
        "{\\an8}>> bin&nbsp;blue \u266a",
        "bin<00:00:01.200><c> blue</c>",
        "\x1b[38;5;71mbin\x1b[0m blue",
        "[_BEG_] bin<br>blue [SPEAKER_TURN]",
    ],
)
def test_markup_is_no_speech_in_any_kind_of_label(tmp_path, text):
    assert [clip.words for clip in as_txt_and_in_a_table(tmp_path, text)] == [("bin", "blue")] * 2


@pytest.mark.parametrize(
    "text",
    [
        "Call Mum (mobile)",
        "Note: buy milk",
        "TV: off",
        "Volume (music)",
        "Suction (throat)",
        "Suction [throat]",
        "Help (out of breath)",
        "Medicine (cough)",
        "[Help]",
        "Speaker on",
        "a < b > c",
        "R&D",
    ],
)
def test_a_users_own_phrase_keeps_its_brackets_and_colons(tmp_path, text):
    assert [clip.text for clip in as_txt_and_in_a_table(tmp_path, text)] == [text] * 2


@pytest.mark.parametrize(
    "text",
    [
        " Bin blue.\n [door slams]\n(a dog barks)\n",
        "JOHN: bin\nMARY (off screen): blue",
        "1\n00:00:00,500 --> 00:00:02,500\nbin (door slams) blue (laughs)\n",
        "Ann Lee: Bin\nAnn Lee: Blue",
        "[00:00.000 --> 00:02.000] [Ann]: bin blue",
        "WEBVTT\nKind: captions\n\nNOTE a draft\n\nfirst\n00:00.500 --> 00:02.500\n- bin\n- blue",
        "1\n00:00:00,500 --> 00:00:01,400\n \nbin\n\n2\n00:00:01,400 --> 00:00:01,410\nbin\n \n\n"
        "3\n00:00:01,410 --> 00:00:02,500\nbin\nblue\n",
    ],
)
def test_a_transcript_loses_every_tag_and_repeat(tmp_path, text):
    assert labels_in(folder_with(tmp_path, {"a.txt": text, "Zoë b.txt": "lay two"})) == (CLEAN, [])


def test_a_label_of_markup_alone_is_left_out_and_a_possible_tag_is_named(tmp_path):
    clips, left_out = read_labels(folder_with(tmp_path, {"a.txt": " [BLANK_AUDIO]", "Zoë b.txt": "Ann: lay"}))
    assert "a.mp4: its label is empty, or only markup" in str(left_out[0])
    assert "is taken as 'ann lay'. If part of it is a tag" in clips[0].ambiguity


@given(
    st.lists(st.sampled_from([*"[]()<>{}*:&;\\ Ni/\u266a", "Music", "speaker 1", "&amp;", "laughs"])).map(
        "".join
    )
)
def test_any_phrase_can_be_written_so_that_it_is_read_back(text):
    assert label_text(escape_markup(text)) == " ".join(text.split())


def test_a_phrase_that_looks_like_markup_is_read_back_as_it_was_recorded(tmp_path):
    texts = dict(zip(CLEAN, ["Speaker 1: mute", "Play [music]"], strict=True))
    LabelTable(folder_with(tmp_path, {})).write(texts)
    assert {clip.path.name: clip.text for clip in read_labels(tmp_path)[0]} == texts


def test_a_phrase_list_with_accents_is_read_by_a_backbone_that_lists_its_words(lips):
    accented = "Plac\u00e9 green at Y thre\u0301e again"
    assert Recognizer(prompt=PROMPT, phrases=[accented, "set wh\u00edte"]).read(lips).text == accented
