from dataclasses import replace
from itertools import count, pairwise, product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from helpers import ENROLL, FIXTURES, GRID_GRAMMAR, TEST, labelled_folder, retake, rows_of, write_video
from training_fixtures import enrol
from vsr_runtime.enrolment.recordings import Clips
from vsr_runtime.enrolment.script import script_of
from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.progress import Progress
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import LabelledClip
from vsr_runtime.text.normalisation import spoken_words
from vsr_sdk import EnrolmentError, LipClip, OutputError, PromptError, TrainingError
from vsr_sdk.recording.sentences import covering
from vsr_train.backbones.backbone import load_backbone
from vsr_train.enrolment import heartbeat
from vsr_train.enrolment.mismatch import find_mismatches
from vsr_train.enrolment.missing_words import is_lopsided
from vsr_train.enrolment.target import find_target
from vsr_train.enrolment.tuning import Tuner, TuningSettings
from vsr_train.training.validation import base_reading

ROWS = rows_of(ENROLL)
QUICK = TuningSettings(steps=30)


def quick(folder, out, settings=QUICK, **options):
    return enrol(folder, out, settings, **options)


def errors(reader, takes):
    hypotheses = [reader.with_options(reject=False).read(LipClip(take.crops)).text.split() for take in takes]
    return score([take.words for take in takes], hypotheses).wer.errors


@pytest.fixture(scope="module")
def alice(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alice")
    return quick(labelled_folder(folder / "clips", ROWS[:14]), folder / "alice.npz", TuningSettings(60))


def test_a_small_prompt_reads_new_sentences_better(alice, reader, test_takes):
    assert alice.size == alice.path.stat().st_size < 500_000
    assert (alice.clips, alice.held_out, alice.before.wer.total) == (14, 2, 12)
    comparison = load_prompt(alice.path).header.enrolment.comparison
    assert (comparison.clips, comparison.difference) == (
        2,
        pytest.approx(alice.after.wer.rate - alice.before.wer.rate),
    )
    assert errors(reader.with_prompt(alice.path), test_takes) < errors(reader, test_takes)


def test_resuming_starts_from_the_earlier_prompt_and_counts_its_clips(alice, tmp_path, reader, test_takes):
    more = labelled_folder(tmp_path / "more", ROWS[14:])
    report = quick(more, tmp_path / "next.npz", resume=alice.path)
    earlier, later = load_prompt(alice.path), load_prompt(report.path)
    assert later.header.enrolment.clips == 24
    name = next(name for name in later.tensors if name.endswith(".b"))
    assert 0.3 < np.corrcoef(earlier.tensors[name].ravel(), later.tensors[name].ravel())[0, 1] < 1
    assert errors(reader.with_prompt(report.path), test_takes) < errors(reader, test_takes)
    with pytest.raises(TrainingError, match="cannot change to add"):
        find_target(method="add", resume=alice.path)
    with pytest.raises(PromptError, match="made for the backbone"):
        find_target(resume=FIXTURES / "v1/prompt.npz")


def test_new_clips_move_an_earlier_prompt_by_their_share(alice, enroll_takes):
    target = find_target(resume=alice.path)
    start, moves = target.earlier_values, []
    for share in (1.0, 0.25):
        tuner = Tuner(target.backbone, target.recipe, replace(QUICK, steps=6), 0, start, share)
        tuner.tune(enroll_takes[:3], 1.0, lambda _: None)
        moves.append(torch.cat([(value - start[name]).ravel() for name, value in tuner.values().items()]))
    assert float(moves[1].norm() / moves[0].norm()) == pytest.approx(0.25, abs=0.02)


def test_an_existing_prompt_survives_a_second_and_an_interrupted_enrolment(alice):
    def interrupt(progress):
        if progress.stage == "enrolling":
            raise KeyboardInterrupt

    before = alice.path.read_bytes()
    with pytest.raises(OutputError, match="--force"):
        quick(ENROLL, alice.path)
    with pytest.raises(KeyboardInterrupt):
        quick(alice.path.parent / "clips", alice.path, force=True, on_progress=interrupt)
    assert alice.path.read_bytes() == before


def test_every_unusable_clip_is_named_before_training_starts(tmp_path, frames):
    rows = [*ROWS[:8], (ROWS[8][0], "bin blue at f too now")]
    folder = labelled_folder(tmp_path / "clips", rows)
    spoiled = {
        "dark": frames[:20] // 20,
        "wall": frames[:9, :40],
        "still": frames[[0] * 20],
        "unlabelled": frames[:2],
    }
    for name, video in spoiled.items():
        write_video(folder / f"{name}.mp4", video)
    with (folder / "metadata.csv").open("a") as file:
        file.writelines(f"{name}.mp4,bin blue at a one now\n" for name in ("dark", "wall", "still", "gone"))
    notes = []

    def until_training(progress):
        notes.append(progress.note or "")
        if progress.stage == "enrolling":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quick(folder, tmp_path / "prompt.npz", on_progress=until_training)
    causes = {"dark": "too dark", "wall": "no face", "still": "does not move", "unlabelled": "no label"}
    causes |= {"gone": "has no clip", "09": "one word away"}
    assert all(
        any(f"{name}.mp4" in note and cause in note for note in notes) for name, cause in causes.items()
    )


def test_three_clips_are_refused(tmp_path):
    with pytest.raises(EnrolmentError, match="at least 5 usable clips"):
        quick(labelled_folder(tmp_path / "clips", ROWS[:3]), tmp_path / "prompt.npz")


def test_labels_shifted_by_a_row_are_refused(tmp_path):
    shifted = [(name, text) for (name, _), (_, text) in pairwise(ROWS[:11])]
    with pytest.raises(EnrolmentError, match="do not match the lips"):
        quick(labelled_folder(tmp_path / "clips", shifted), tmp_path / "prompt.npz")
    assert not (tmp_path / "prompt.npz").exists()


def test_only_the_mislabelled_clips_are_named(enroll_takes):
    def saying(take, text):
        return replace(take, words=tuple(text.split()), text=text)

    backbone, takes = load_backbone(), list(enroll_takes)
    takes[0], takes[3] = saying(takes[0], takes[3].text), saying(takes[3], takes[0].text)
    takes[7] = saying(takes[7], "lay white at q zero again")
    found = find_mismatches(takes, base_reading(backbone.network), backbone)
    assert [problem.file for problem in found] == ["01.mp4", "04.mp4", "08.mp4"]


def test_a_prompt_that_does_harm_is_not_written(tmp_path):
    folder = labelled_folder(tmp_path / "clips", ROWS[:10])
    with pytest.raises(EnrolmentError, match=r"did not help.* of 12 words .*Include these words: .*\bzero\b"):
        quick(folder, tmp_path / "prompt.npz", TuningSettings(steps=10, rate_scale=300))
    assert not (tmp_path / "prompt.npz").exists()


def labels_of(*texts, speakers=("",)):
    return [
        LabelledClip(Path(f"{number}.mp4"), text, spoken_words(text), speakers[number % len(speakers)])
        for number, text in enumerate(texts)
    ]


def test_a_typo_is_named_and_changes_nothing_else_but_a_repeated_text_is_a_phrase():
    grammar, good = load_backbone().grammar, [text for _, text in ROWS[:9]]
    for typo in ("bin blue at f too now", "bin blue f two now", "bin blue at at f two now"):
        script = script_of(labels_of(*good, typo), grammar)
        assert (len(script.sentences), script.phrases, [one.file for one in script.typos]) == (
            9,
            [],
            ["9.mp4"],
        )
    script = script_of(labels_of(*good, *["bin blue at f too now"] * 2, "Stop"), grammar)
    assert (len(script.sentences), len(script.phrases), script.typos) == (9, 3, [])


def test_clips_of_two_people_are_refused():
    with pytest.raises(EnrolmentError, match="names 2 people, such as 'Ann' and 'Bo'"):
        Clips(labels_of("a", "b", "c", speakers=("Ann", "Bo")))
    assert Clips(labels_of("a", "b", "c", speakers=("Ann", "ann", "")))


def test_tuning_again_needs_clips_of_the_earlier_phrases(tmp_path):
    with pytest.raises(EnrolmentError, match="such as 'Call the nurse'"):
        quick(
            labelled_folder(tmp_path / "clips", ROWS[:6]),
            tmp_path / "p.npz",
            resume=FIXTURES / "v1/phrases.npz",
        )


def test_texts_outside_the_grammar_become_phrases_that_are_read_in_new_takes(tmp_path, reader):
    names, seeds = {"01.mp4": "Lights on!", "02.mp4": "Call the nurse"}, count()
    folder = tmp_path / "clips"
    folder.mkdir()
    for (name, text), take in product(names.items(), "abc"):
        retake(TEST / name, folder / f"{take}{name}", next(seeds)).with_suffix(".txt").write_text(text)
    report = quick(folder, tmp_path / "prompt.npz")
    assert report.phrases == ("Lights on!", "Call the nurse") and not report.left_out
    personal = reader.with_prompt(report.path)
    results = [personal.read(retake(TEST / name, tmp_path / name, next(seeds))) for name in names]
    assert [result.text for result in results] == list(names.values())


def test_enrolment_refits_the_engines_confidences_to_the_user(alice, reader):
    (mode, own), *others = load_prompt(alice.path).header.confidence.items()
    assert mode == "ctc closed" and not others and own.clips == alice.held_out
    engines = find_target().confidence[mode]
    assert own.word != engines.word and own.acceptance != engines.acceptance


@pytest.mark.parametrize("sentences", [5, 20, 30])
@pytest.mark.parametrize(
    "rules", [GRID_GRAMMAR, "\n".join(f"{one} ({one}a|{one}b)" for one in "abcdefghijklmno")]
)
def test_the_script_of_record_is_never_lopsided(rules, sentences):
    grammar = Grammar(rules)
    takes = [SimpleNamespace(words=tuple(text.split())) for text in covering(grammar, sentences)]
    assert not is_lopsided(takes, grammar)


def test_progress_is_repeated_around_slow_passes_without_its_note(monkeypatch):
    monkeypatch.setattr(heartbeat, "_SECONDS_APART", 0)
    network, seen, start = torch.nn.Identity(), [], Progress("checking labels", 0, 3)
    with heartbeat.at_every_pass(network, seen.append, start) as report:
        network(0)
        report(Progress("enrolling", 1, 9, "a note"))
        network(0)
    network(0)
    assert seen == [start, start, Progress("enrolling", 1, 9, "a note"), *[Progress("enrolling", 1, 9)] * 2]
