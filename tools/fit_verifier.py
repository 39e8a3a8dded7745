"""Fits a built-in engine's verifier on everyone, and once without each person, for the benchmarks.

python tools/fit_verifier.py ENGINE DATA OUT

DATA holds grid/, commands/ and talk/. OUT gets a copy of the engine for each fit: all/, and without-PERSON/.
"""

import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from vsr_calibration.engine_confidence import by_mode, store_calibrations, text_examples
from vsr_calibration.phrase_examples import phrase_examples
from vsr_calibration.regression import Example, fit_calibration
from vsr_runtime.inference.engine import Engine
from vsr_runtime.progress import quietly
from vsr_runtime.text.labels import LabelledClip, read_labels, videos_in
from vsr_runtime.user import User
from vsr_runtime.vision.crop_many import crop_many
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.lip_clip import LipClip

VALIDATION = Path(__file__).with_name("grid_validation.txt")
_TALK_OF_EACH = 70


def cropped(labels: Iterable[LabelledClip]) -> list[tuple[LabelledClip, LipClip]]:
    return list(crop_many(list(labels), lambda label: extract_lips(label.path), quietly))


def examples_by_person(user: User, data: Path) -> Iterator[tuple[str, Example]]:
    """No clip of a test folder of GRID is among them."""
    held_back = VALIDATION.read_text().split()[
        ::3
    ]  # a face that the backbone knows must not outweigh the new ones
    labels = [clip for clip in read_labels(data / "grid/train")[0] if clip.path.name in held_back]
    sentences = cropped(
        labels + [clip for one in sorted(data.glob("grid/*/enroll")) for clip in read_labels(one)[0]]
    )
    talk = []
    for person in sorted([*data.glob("talk/*/"), *data.glob("commands/*/")]):
        if person.is_dir():
            videos = videos_in(person)
            talk += cropped(
                replace(clip, speaker=person.name) for clip in videos[:: -(-len(videos) // _TALK_OF_EACH)]
            )
    people = [label.speaker for label, _ in sentences + talk]
    for example in text_examples(
        user, [(lips, label.words) for label, lips in sentences], [lips for _, lips in talk]
    ):
        yield people[example.clip], example
    for number, person in enumerate(sorted(data.glob("commands/*/enroll")), start=1):
        takes = cropped(
            clip for part in ("enroll", "test", "other") for clip in read_labels(person.with_name(part))[0]
        )
        for example in phrase_examples(
            [(label.text, lips) for label, lips in takes], user.encode, 1000 * number
        ):
            yield person.parent.name, example


def write_engines(engine: Path, examples: list[tuple[str, Example]], out: Path) -> None:
    for left_out in (None, *dict.fromkeys(person for person, _ in examples)):
        modes = by_mode(example for person, example in examples if person != left_out)
        copy = shutil.copytree(
            engine, out / (f"without-{left_out}" if left_out else "all"), dirs_exist_ok=True
        )
        store_calibrations(copy, {mode: fit_calibration(own) for mode, own in modes.items()})


if __name__ == "__main__":
    nobody = User(Engine(sys.argv[1]), None)
    write_engines(
        nobody.engine.folder, list(examples_by_person(nobody, Path(sys.argv[2]))), Path(sys.argv[3])
    )
