import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click

from vsr_runtime import extras
from vsr_runtime.enrolment.script import script_of
from vsr_runtime.errors import LabelError
from vsr_runtime.evaluation.folder import Evaluation, count_false_commands, evaluate
from vsr_runtime.formats.manifest import find_engine, read_manifest
from vsr_runtime.phrase_book import PhraseBook
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.labels import read_labels
from vsr_runtime.vision.extract import extract_lips
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import one_line, progress_bars, show, show_scores
from vsr_sdk.enrolment import enroll

DEMO_CLIPS = Path(__file__).parents[2] / "demo_clips"
DEMO_PROMPT = DEMO_CLIPS / "prompt.npz"
_EXAMPLES = 4


@click.command()
@click.option(
    "--data",
    type=options.PATH,
    metavar="DIR",
    help="One person's sentences or phrases: a folder with enroll/, test/ and perhaps other/.",
)
def demo(data: Path | None) -> None:
    """Enrol a speaker, teach them commands, and see other speech rejected.

    Runs offline, with default settings.
    """
    if data is None:
        show("The speaker is a drawn face, moved by lip shapes measured from real speech (the GRID corpus).")
        show("The tracker and the engine are real, but these scores say nothing about accuracy on people.")
        show(f"The clips are in {DEMO_CLIPS}")
        _sentences(DEMO_CLIPS, DEMO_PROMPT)
        _commands(DEMO_CLIPS / "commands")
    elif not ((data / "enroll").is_dir() and (data / "test").is_dir()):
        raise LabelError(f"{data}: the demo needs two folders of labelled clips here, enroll/ and test/.")
    elif not script_of(
        read_labels(data / "enroll")[0], Grammar(read_manifest(find_engine(None)).grammar)
    ).sentences:
        _commands(data)
    else:
        _sentences(data, None)


def _sentences(data: Path, ready_made: Path | None) -> None:
    reader = Recognizer()
    show("\nRead sentences with the base model")
    before = _read(reader, "base", data / "test")
    show_scores(before.scores)
    if extras.has("train"):
        show("\nTune a prompt, on other sentences")
        with tempfile.TemporaryDirectory() as scratch:
            with progress_bars() as on_progress:
                report = enroll(data / "enroll", Path(scratch, "prompt.npz"), on_progress=on_progress)
            reader = reader.with_prompt(report.path)
        show(f"   Learned a prompt of {report.size / 1000:.0f} KB from {report.seconds:.0f} s of video.")
    elif ready_made is not None:
        show(f"\nTuning needs PyTorch, so here is a prompt that was tuned on {data / 'enroll'}.")
        reader = reader.with_prompt(ready_made)
    else:
        show(f"\nTuning a prompt needs PyTorch. {extras.how_to_add('train')} Then run the demo again.")
        return
    show("\nRead them again, with the prompt")
    show_scores(before.scores | _read(reader, "personalised", data / "test").scores)


def _commands(data: Path) -> None:
    show("\nTeach the speaker's own commands, with no training")
    takes, book = defaultdict(list), PhraseBook()
    for clip in read_labels(data / "enroll")[0]:
        takes[clip.text].append(extract_lips(clip.path))
    start = time.perf_counter()
    for text, own in takes.items():
        book.add(text, own)
    prompt = book.to_bytes()
    show(
        f"   Learned {len(book.phrases)} commands in {time.perf_counter() - start:.1f} s, as "
        f"{len(prompt) / 1000:.0f} KB."
    )
    reader = Recognizer(prompt=prompt)
    result = _read(reader, "commands", data / "test")
    right = sum(
        one.text == clip.text for one, clip in zip(result.transcripts["commands"], result.clips, strict=True)
    )
    show(f"   {right} of {len(result.clips)} new takes are read right.")
    if (data / "other").is_dir():
        show("\nSay other things")
        false = count_false_commands({"commands": reader}, data / "other")["commands"]
        show(f"   {false.clips - len(false.commands)} of {false.clips} are rejected.")


def _read(reader: Recognizer, name: str, folder: Path) -> Evaluation:
    with progress_bars() as on_progress:
        result = evaluate({name: reader}, folder, on_progress=on_progress)
    for index in range(0, len(result.clips), max(len(result.clips) // _EXAMPLES, 1))[:_EXAMPLES]:
        said, read = result.clips[index].text, result.transcripts[name][index].text
        show(one_line(f"   said: {said:<34} read: {read or '(rejected)'}"))
    return result
