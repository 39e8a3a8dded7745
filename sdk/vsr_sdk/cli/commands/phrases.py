import json
import os
from dataclasses import asdict
from pathlib import Path

import click

from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.phrase_book import PhraseBook
from vsr_runtime.phrases.book import Book, Take
from vsr_runtime.text.labels import videos_in
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import one_line, show

_prompt = click.argument("prompt", type=options.PATH)
_existing = click.argument("prompt", type=click.Path(exists=True, path_type=Path))
_videos = click.argument("videos", nargs=-1, required=True, type=options.PATH)


@click.group()
def phrases() -> None:
    """List, edit and check a user's own phrases. It needs no PyTorch and no earlier clip."""


@phrases.command("list")
@_prompt
def list_phrases(prompt: Path) -> None:
    """Print each phrase on a line."""
    for text in load_prompt(prompt).header.phrases:
        show(one_line(text))


@phrases.command()
@_prompt
@click.argument("text")
@_videos
@options.engine
@options.cropped
def add(prompt: Path, text: str, videos: tuple[Path, ...], engine: str | None, cropped: bool) -> None:
    """Add a phrase, or more takes of it, from videos or folders of them. A new PROMPT is made."""
    if os.path.isfile(text):  # noqa: PTH113 Path.is_file raises on a long text
        raise click.BadParameter(f"{text!r} is a file. Give the phrase before its videos.", param_hint="TEXT")
    with PhraseBook.editing(prompt, engine) as book:
        before = book.takes
        book.add(text, _files(videos), cropped=cropped)
    _show_changes(book, before, f"{text!r} to {prompt}")


@phrases.command("add-other")
@_existing
@_videos
@options.engine
@options.cropped
def add_other(prompt: Path, videos: tuple[Path, ...], engine: str | None, cropped: bool) -> None:
    """Add this person's talk, chewing and yawns, to be rejected."""
    with PhraseBook.editing(prompt, engine) as book:
        before = book.takes
        book.add_other(_files(videos), cropped=cropped)
    _show_changes(book, before, f"other speech to {prompt}")


@phrases.command()
@_existing
@click.argument("text")
@options.engine
def remove(prompt: Path, text: str, engine: str | None) -> None:
    """Remove a phrase with its takes."""
    with PhraseBook.editing(prompt, engine) as book:
        book.remove(text)
    show(f"Removed {text!r} from {prompt}.")


@phrases.command()
@_prompt
@options.output_format
def takes(prompt: Path, output_format: str) -> None:
    """List each take and correction, with the id that removes it."""
    book = Book(load_prompt(prompt))
    for take in map(book.take_of, book.exemplars):
        show(json.dumps(asdict(take)) if output_format == "json" else _line(take))


@phrases.command("remove-take")
@_existing
@click.argument("ids", nargs=-1, required=True)
@options.engine
def remove_take(prompt: Path, ids: tuple[str, ...], engine: str | None) -> None:
    """Undo takes or corrections. A phrase goes with its last take."""
    with PhraseBook.editing(prompt, engine) as book:
        before = book.takes
        for id in dict.fromkeys(ids):
            book.remove_take(id)
    for take in (take for take in before if take.id in ids):
        show(f"Removed {_line(take)}")


@phrases.command()
@_existing
@click.argument("text")
@click.argument("new_text")
@options.engine
def rename(prompt: Path, text: str, new_text: str, engine: str | None) -> None:
    """Change the text that a phrase is read as."""
    with PhraseBook.editing(prompt, engine) as book:
        book.rename(text, new_text)
    show(f"Renamed {text!r} to {new_text!r} in {prompt}.")


@phrases.command()
@_prompt
@options.engine
@options.sensitivity
@options.output_format
def check(prompt: Path, engine: str | None, sensitivity: float, output_format: str) -> None:
    """Score each take against the others, and say what to record or reword."""
    found = PhraseBook(prompt, engine).check(sensitivity)
    if output_format == "json":
        rates = {"miss_rate": found.miss_rate, "false_command_rate": found.false_command_rate}
        show(json.dumps(asdict(found) | rates | {"advice": found.advice}))
        return
    for one in found.phrases:
        show(
            f"{one_line(one.text)}: {one.takes} take{'s' * (one.takes != 1)}, {one.right} right, "
            f"{one.missed} missed, {one.wrong} wrong"
        )
    show(str(found))


def _show_changes(book: PhraseBook, before: tuple[Take, ...], what: str) -> None:
    added = len(set(book.takes) - set(before))
    show(f"Added {added} take{'s' * (added != 1)} of {what}." + " It has these already." * (not added))
    for take in book.dropped:
        show(f"Dropped, to make room: {_line(take)}")


def _line(take: Take) -> str:
    text = "no command" if take.text is None else repr(take.text)
    return one_line(f"{take.id}  {take.date or 'undated':10}  {take.source:10}  {text}  {take.name}".rstrip())


def _files(videos: tuple[Path, ...]) -> list[Path]:
    return [
        file for one in videos for file in ([clip.path for clip in videos_in(one)] if one.is_dir() else [one])
    ]
