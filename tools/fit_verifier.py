"""Makes every weight of the verifier that is shipped, and the same without each person, for the benchmarks.

DATA holds grid/, commands/ and talk/. OUT gets a copy of grid-tiny-2 for each fit: without-PERSON/.
VERSION_1 holds what `enroll` at commit 19e43e9 makes of each `commands/PERSON/enroll`, as PERSON.npz, and of
`grid/s4/enroll` without every third clip, counted from clip N, as s4-N.npz for N from 0 to 2.
With it, the shipped weights, and the tests', are rewritten.
"""

import argparse
import json
import math
import shutil
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from vsr_calibration.engine_confidence import by_mode, store_calibrations, text_examples
from vsr_calibration.phrase_examples import phrase_examples
from vsr_calibration.regression import REAL_TALK, Example, fit_calibration
from vsr_runtime.decoding.verifier import DEFAULT_WEIGHTS
from vsr_runtime.formats.calibration import (
    OWN_PHRASES,
    VERSION_1_PHRASES,
    Acceptance,
    Calibrations,
    mode_of,
    tuned,
)
from vsr_runtime.formats.manifest import find_engine
from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.inference.engine import Engine
from vsr_runtime.progress import quietly
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.streaming.recording import speech_of
from vsr_runtime.text.labels import LabelledClip, read_labels, videos_in
from vsr_runtime.user import User
from vsr_runtime.vision.crop_many import crop_many
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.lip_clip import LipClip
from vsr_sdk.cli.commands.demo import DEMO_CLIPS

VALIDATION = Path(__file__).with_name("grid_validation.txt")
CLOSED = mode_of("ctc", closed=True)
_TALK_OF_EACH = 70
# grid-tiny-1 has no speech head, so at the usual cost of a false command it would reject most sentences.
_TINY_1_CAUTION = 0.5
# About the most at which the drawn speaker's version 1 prompt still reads their stored video.
_MISREAD_CAUTION = 0.1
_FOLDS = 3
_DRAWN_PROMPT = Path(__file__).parents[1] / "tests/fixtures/v1/grid-tiny-1.npz"
_TEST_WEIGHTS = Path(__file__).parents[1] / "tests/support/left_out_weights.json"
_LEFT_OUT_FOR_TESTS = {"talk and s4": ["t1", "t2", "s4"], "s1": ["s1"], "j5": ["j5"]}
Clips = list[tuple[LabelledClip, LipClip]]
ByPerson = list[tuple[str, Example]]


def cropped(labels: Iterable[LabelledClip]) -> Clips:
    return list(crop_many(list(labels), lambda label: extract_lips(label.path), quietly))


@cache
def sentences_and_talk(data: Path) -> tuple[Clips, Clips]:
    """No clip of a test folder of GRID is among them."""
    # A third of them, as a face that the backbone knows must not outweigh the new ones.
    held_back = VALIDATION.read_text().split()[::3]
    labels = [clip for clip in read_labels(data / "grid/train")[0] if clip.path.name in held_back]
    labels += [clip for one in sorted(data.glob("grid/*/enroll")) for clip in read_labels(one)[0]]
    talk = []
    for person in (one for one in sorted([*data.glob("talk/*"), *data.glob("commands/*")]) if one.is_dir()):
        videos = videos_in(person)
        talk += [replace(clip, speaker=person.name) for clip in videos[:: -(-len(videos) // _TALK_OF_EACH)]]
    return cropped(labels), cropped(talk)


@cache
def takes_of(folder: Path) -> list[tuple[str, LipClip]]:
    return [(label.text, lips) for label, lips in cropped(read_labels(folder)[0])]


def of_texts(user: User, sentences: Clips, talk: Clips) -> ByPerson:
    people = [label.speaker for label, _ in sentences + talk]
    labelled = [(lips, label.words) for label, lips in sentences]
    return [(people[one.clip], one) for one in text_examples(user, labelled, [lips for _, lips in talk])]


def of_phrases(user: User, data: Path) -> ByPerson:
    examples = []
    for number, person in enumerate(sorted(data.glob("commands/*/enroll")), start=1):
        takes = [take for part in ("enroll", "test", "other") for take in takes_of(person.with_name(part))]
        examples += [(person.parent.name, one) for one in phrase_examples(takes, user.encode, 1000 * number)]
    return examples


def of_version_1_phrases(prompts: Path, data: Path) -> Iterator[Example]:
    people = [
        person for person in sorted(data.glob("commands/*")) if (prompts / f"{person.name}.npz").exists()
    ]
    for number, person in enumerate(people, start=1):
        reader = Recognizer(prompt=prompts / f"{person.name}.npz").span_reader
        for index, (text, lips) in enumerate(takes_of(person / "test") + takes_of(person / "other")):
            speech = speech_of(lips)
            if (
                speech
                and (found := reader.judge(speech, reader.encode(speech.crops)).verdict.hypothesis).words
            ):
                said = [text] if found.text == text else None
                yield Example(replace(found, word_features=None), said, REAL_TALK, 1000 * number + index)


def fitted(
    examples: Iterable[tuple[str, Example]], without: Container[str] = (), text_caution: float = 1.0
) -> Calibrations:
    modes = by_mode(example for person, example in examples if person not in without)
    return {
        mode: fit_calibration(own, caution=text_caution if mode == CLOSED else 1.0, from_nothing=True)
        for mode, own in modes.items()
    }


def for_any_network(example: Example) -> Example:
    """Without the features whose scale differs most from one network to the next."""
    own = ("entropy", "movement_outside_words")
    evidence = {name: value for name, value in example.hypothesis.evidence.items() if name not in own}
    return replace(example, hypothesis=replace(example.hypothesis, evidence=evidence))


def of_version_1_user(engine: Engine, prompt: Path, sentences: Clips, talk: Clips, number: int) -> ByPerson:
    examples = of_texts(User(engine, load_prompt(prompt)), sentences, talk)
    return [(who, replace(one, clip=1000 * number + one.clip)) for who, one in examples]


def for_version_1_users(engine: Engine, prompts: Path, data: Path) -> Calibrations:
    """By cross-fitting, since a prompt reads its own clips far more surely than new ones."""
    sentences, talk = sentences_and_talk(data)
    own, real = [(label, lips) for label, lips in sentences if label.speaker == "s4"], []
    for fold in range(_FOLDS):
        held_out = own[fold::_FOLDS], talk[fold::_FOLDS]
        real += of_version_1_user(engine, prompts / f"s4-{fold}.npz", *held_out, fold)
    drawn = of_version_1_user(
        engine, _DRAWN_PROMPT, cropped(read_labels(DEMO_CLIPS / "enroll")[0]), [], _FOLDS
    )
    return {
        tuned(CLOSED): fitted(real, text_caution=_TINY_1_CAUTION)[CLOSED],
        tuned(CLOSED, is_misread=True): fitted(real + drawn, text_caution=_MISREAD_CAUTION)[CLOSED],
    }


def ship(tiny_2: Calibrations, data: Path, version_1: Path) -> None:
    engine = Engine("grid-tiny-1")
    texts = of_texts(User(engine, None), *sentences_and_talk(data))
    tiny_1 = fitted(texts + of_phrases(User(engine, None), data), text_caution=_TINY_1_CAUTION)
    tiny_1 |= for_version_1_users(engine, version_1, data)
    any_network = fitted(((who, for_any_network(one)) for who, one in texts), text_caution=_TINY_1_CAUTION)
    old_phrases = fit_calibration(list(of_version_1_phrases(version_1, data)), from_nothing=True)
    gap: Acceptance = {"gap": (tiny_1[CLOSED].acceptance or {})["gap"]}
    defaults = {
        CLOSED: any_network[CLOSED].acceptance,
        OWN_PHRASES: tiny_2[OWN_PHRASES].acceptance,
        VERSION_1_PHRASES: {**(old_phrases.acceptance or {}), **gap},
        # No word classifier is shipped to fit on. The odds are even at a fiftieth of the likeliest word's.
        mode_of("class", closed=True): {"foreign": {"bias": round(math.log(50), 4), "word_gap": -1.0}, **gap},
    }
    DEFAULT_WEIGHTS.write_text(json.dumps(defaults, indent=1) + "\n")
    store_calibrations(find_engine("grid-tiny-1"), tiny_1)
    store_calibrations(find_engine("grid-tiny-2"), tiny_2)


def main(data: Path, out: Path, version_1: Path | None) -> None:
    nobody = User(Engine("grid-tiny-2"), None)
    examples = of_texts(nobody, *sentences_and_talk(data)) + of_phrases(nobody, data)
    for person in dict.fromkeys(person for person, _ in examples):
        copy = shutil.copytree(nobody.engine.folder, out / f"without-{person}", dirs_exist_ok=True)
        store_calibrations(copy, fitted(examples, without=[person]))
    if version_1:
        ship(fitted(examples), data, version_1)
        left_out = {name: fitted(examples, people) for name, people in _LEFT_OUT_FOR_TESTS.items()}
        _TEST_WEIGHTS.write_bytes(TypeAdapter(dict[str, Calibrations]).dump_json(left_out, indent=1) + b"\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--version-1", type=Path)
    main(**vars(parser.parse_args()))
