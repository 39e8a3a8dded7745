"""What a text's n-gram LM gains a user who keeps to it, and costs one who does not. No tensor is tuned."""

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from vsr_runtime.enrolment.user_text import commonest, read_user_text
from vsr_runtime.evaluation.error_rates import score
from vsr_runtime.evaluation.folder import evaluate
from vsr_runtime.formats.prompt_file import Prompt, PromptHeader
from vsr_runtime.formats.scores import Enrolment
from vsr_runtime.inference.engine import Engine
from vsr_runtime.text.labels import read_labels
from vsr_sdk import Recognizer, extract_lips

OTHER_SENTENCES = 100

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("user", type=Path, help="labelled clips, whose labels also make the texts")
parser.add_argument("later", type=Path, help="labelled clips in which the user says other things")
parser.add_argument("others", type=Path, help="labelled clips of other people, for their labels")
arguments = parser.parse_args()
engine, nothing = Engine(), score([("a",)], [("a",)])
header = PromptHeader(engine.manifest.backbone, "none", (), Enrolment(0, 0, 0, nothing, nothing))


def prompt_from(texts: list[str]) -> bytes:
    with TemporaryDirectory() as scratch:
        Path(scratch, "text.txt").write_text("\n".join(texts))
        habits = commonest(read_user_text(Path(scratch, "text.txt"), engine.tokenizer))
    return Prompt(replace(header, habits=habits), {}).to_bytes()


clips = read_labels(arguments.user)[0]
said, lips = [clip.text for clip in clips], [extract_lips(clip.path) for clip in clips]
unsaid = sorted({clip.text for clip in read_labels(arguments.others)[0]} - set(said))
others = random.Random(0).sample(unsaid, OTHER_SENTENCES)
prompts: dict[str, Sequence[bytes | None]] = {
    "no text": [None] * len(said),
    "their other sentences": [prompt_from([one for one in said if one != text]) for text in said],
    "their sentences among others": [prompt_from(said + others)] * len(said),
    "the others alone": [prompt_from(others)] * len(said),
}
for free in (False, True):
    reader = Recognizer(free=free)
    for name, each in prompts.items():
        read = [reader.with_prompt(prompt).read(clip).text for prompt, clip in zip(each, lips, strict=True)]
        measured = score([text.split() for text in said], [text.split() for text in read])
        print(f"{'free' if free else 'grammar'}, {name}: {measured.wer}")
    readers = {"no text": reader, "their earlier sentences": reader.with_prompt(prompt_from(said))}
    for name, measured in evaluate(readers, arguments.later).scores.items():
        print(f"{'free' if free else 'grammar'}, later, {name}: {measured.wer}")
