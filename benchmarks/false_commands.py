"""What the verifier accepts and rejects under the default grammar, on people whom its fit never saw.

ENGINES is what tools/fit_verifier.py wrote. DATA holds grid/, commands/ and talk/.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from joined_video import silence, speech_frames, timed_clips
from vsr_calibration import staging
from vsr_runtime.arrays import Pixels
from vsr_runtime.evaluation.folder import evaluate
from vsr_runtime.evaluation.reliability import reliabilities
from vsr_runtime.limits import FPS
from vsr_runtime.text.labels import LabelledClip, read_labels, videos_in
from vsr_runtime.vision.video import read_video
from vsr_sdk import Recognizer, Transcript, VsrError, extract_lips
from vsr_sdk.cli.evaluation_plot import plot_evaluation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("engines", type=Path)
parser.add_argument("data", type=Path)
parser.add_argument("--plot", type=Path)
arguments = parser.parse_args()
data, rng = arguments.data, np.random.default_rng(0)
TESTS = {"s1": data / "grid/seen", "s4": data / "grid/s4/test", "s31": data / "grid/s31/test"}


def stranger_to(person: str) -> Recognizer:
    return Recognizer(arguments.engines / f"without-{person}")


def other_speech() -> None:
    for group in ("talk", "commands"):
        counts = Counter[str]()
        for person in sorted(one for one in (data / group).iterdir() if one.is_dir()):
            reader = stranger_to(person.name)
            for clip in videos_in(person):
                frames, counts["clips"] = list(read_video(clip.path)), counts["clips"] + 1
                with suppress(VsrError):
                    counts["read"] += bool(reader.read(frames).text)
                counts["stream"] += any(update.text for update in reader.stream(frames, partials=False))
        print(
            f"{group}: of {counts['clips']} clips, {counts['read']} give a command in read, "
            f"{counts['stream']} in a stream"
        )


def sentences() -> None:
    results: dict[str, list[Transcript]] = {"grammar": [], "list": []}
    truths = []
    for person, folder in TESTS.items():
        reader, texts = stranger_to(person), [clip.text for clip in read_labels(folder)[0]]
        readers = {
            "grammar": reader,
            "list": reader.with_options(phrases=texts),
            "nearest": reader.with_options(reject=False),
        }
        run = evaluate(readers, folder)
        print(
            folder,
            *(
                f"  {name}: {run.rejected(name)} of {len(texts)} rejected, WER {run.scores[name].wer}"
                for name in readers
            ),
            sep="\n",
        )
        truths += [clip.words for clip in run.clips]
        for name, own in results.items():
            own += run.transcripts[name]
    together = {name: reliabilities(own, truths) for name, own in results.items()}
    for name, levels in together.items():
        print(f"together, {name}:", *(f"  {level}: {one}" for level, one in levels.items()), sep="\n")
    if arguments.plot:
        arguments.plot.write_text(plot_evaluation(together, {}))


def silent_faces(clips: list[LabelledClip], minutes: float) -> Iterator[Pixels]:
    """All that follows each clip's last word, with its blinks and closing lips, under a camera's noise."""
    for clip in clips:
        frames = list(read_video(clip.path))
        after = frames[min(speech_frames(clip)[1], len(frames) - 2) :]
        noise = rng.normal(0, 2, (7, *frames[0].shape)).astype(np.int16)
        for tick, frame in enumerate(silence(after, round(minutes * 60 * FPS / len(clips)))):
            yield (frame + noise[tick % 7]).clip(0, 255).astype(np.uint8)


def staged() -> None:
    reader, clips = stranger_to("s1"), timed_clips(TESTS["s1"], data / "grid/word_times.csv")
    lips = [(extract_lips(clip.path), *speech_frames(clip)) for clip in clips]
    kinds = {
        "backwards": [staging.in_order(one, np.arange(len(one))[::-1]) for one, _, _ in lips],
        "chewing": [staging.chewing(*one, rng) for one in lips],
    }
    for kind, own in kinds.items():
        print(f"{kind}: {sum(bool(reader.read(one).text) for one in own)} of {len(own)} give a command")
    print(
        "3 minutes of silent faces: "
        f"{sum(bool(one.text) for one in reader.stream(silent_faces(clips, 3)) if one.final)} commands"
    )
    unbroken = reader.read(staging.joined(*(one.between(first, end) for one, first, end in lips[:30])))
    read, said = {one.text for one in unbroken.utterances if one.text}, {clip.text for clip in clips[:30]}
    print(f"30 sentences with no pause: {len(read)} read, {len(read & said)} of them exactly")


sentences()
staged()
other_speech()
