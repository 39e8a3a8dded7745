"""A bedside aid: several patients on one engine, a wake phrase, and corrections. It needs no PyTorch.

The demo's drawn speaker plays each patient, and video files stand in for the camera.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import vsr_sdk
from vsr_sdk import PhraseBook, Recognizer, Update

CLIPS = Path(vsr_sdk.__file__).with_name("demo_clips") / "commands"
WAKE = "Hello, helper"
AWAKE_SECONDS = 10.0


@dataclass
class Bed:
    """Only a command that follows the wake phrase is acted on."""

    engine: Recognizer
    book: PhraseBook
    awake_until: float = -1.0
    latest: Update | None = None
    reader: Recognizer = field(init=False)

    def __post_init__(self) -> None:
        self.reader = self.engine.with_prompt(self.book.to_bytes())

    def hear(self, final: Update, now: float) -> str | None:
        self.latest = final
        if WAKE in (final.text, final.suggestion):  # waking costs nothing, so a suggestion will do
            self.awake_until = now + AWAKE_SECONDS
        elif final.text and now <= self.awake_until:
            self.awake_until = -1.0
            return final.text
        return None

    def correct(self, text: str | None) -> None:
        """The nurse says what was meant, or that it was no command. No video was kept."""
        if self.latest is not None:
            self.book.correct(self.latest, text)
            self.reader = self.engine.with_prompt(self.book.to_bytes())


def book_of(texts: list[str]) -> PhraseBook:
    """A phrase comes back as it is written here, in any language, whatever the lips say."""
    takes, book = defaultdict(list), PhraseBook()
    for number, video in enumerate(sorted((CLIPS / "enroll").glob("*.mp4"))):
        takes[texts[number // 5]].append(video)
    for text, videos in takes.items():
        book.add(text, videos)
    return book


def say(name: str, video: str, now: float) -> None:
    for final in (update for update in beds[name].reader.stream(CLIPS / video) if update.final):
        command = beds[name].hear(final, now)
        print(f"{now:3.0f} s  {name}: {final.text or '(nothing)'}" + ("  -> acted on" if command else ""))


engine = Recognizer()
beds = {
    "bed 1": Bed(engine, book_of([WAKE, "Call the nurse", "Water, please", "I am in pain"])),
    "bed 2": Bed(engine, book_of([WAKE, "Llame a la enfermera", "水をください", "Tengo dolor"])),
}
say("bed 1", "test/03.mp4", 0)  # asleep
say("bed 1", "test/01.mp4", 5)
say("bed 1", "test/03.mp4", 8)
say("bed 2", "test/01.mp4", 20)
say("bed 2", "test/05.mp4", 23)
say("bed 1", "other/02.mp4", 40)  # a new sign, which the nurse explains
beds["bed 1"].correct("Open the window")
print("bed 1 now knows:", ", ".join(beds["bed 1"].book.phrases))
