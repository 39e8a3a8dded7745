import tempfile
from pathlib import Path

import click

from vsr_runtime import extras
from vsr_runtime.errors import LabelError
from vsr_runtime.evaluation.folder import Evaluation, evaluate
from vsr_runtime.recognizer import Recognizer
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import progress_bars, show, show_scores
from vsr_sdk.enrolment import enroll

DEMO_CLIPS = Path(__file__).parents[2] / "demo_clips"
_EXAMPLES = 4


@click.command()
@click.option("--data", type=options.PATH, metavar="DIR", help="Real clips: a folder with enroll/ and test/.")
def demo(data: Path | None) -> None:
    """Read a speaker, enrol them, and read them again. Runs offline."""
    if data is None:
        data = DEMO_CLIPS
        show("The speaker is a drawn face, moved by lip shapes measured from real speech (the GRID corpus).")
        show("The tracker and the engine are real, but these scores say nothing about accuracy on people.")
        show("Rejection is off, as it takes some of the drawing's sentences for no speech.")
        show(f"The clips are in {data}\n")
    elif not ((data / "enroll").is_dir() and (data / "test").is_dir()):
        raise LabelError(f"{data}: the demo needs two folders of labelled clips here, enroll/ and test/.")

    reader = Recognizer(reject=data != DEMO_CLIPS)
    show("1. Read with the base model")
    before = _read(reader, "base", data / "test")
    show_scores(before.scores)
    if not extras.has("train"):
        show(f"\nEnrolment needs PyTorch. {extras.how_to_add('train')} Then run the demo again.")
        return

    show("\n2. Enrol, on other sentences")
    with tempfile.TemporaryDirectory() as scratch:
        with progress_bars() as on_progress:
            report = enroll(data / "enroll", Path(scratch, "prompt.npz"), on_progress=on_progress)
        reader = reader.with_prompt(report.path)
    show(f"   Learned a prompt of {report.size / 1000:.0f} KB from {report.seconds:.0f} s of video.")

    show("\n3. Read again, with the prompt")
    after = _read(reader, "personalised", data / "test")
    show_scores(before.scores | after.scores)


def _read(reader: Recognizer, name: str, folder: Path) -> Evaluation:
    with progress_bars() as on_progress:
        result = evaluate({name: reader}, folder, on_progress=on_progress)
    for clip, transcript in zip(result.clips[:_EXAMPLES], result.transcripts[name], strict=False):
        show(f"   said: {clip.text:<34} read: {transcript}")
    return result
