import json
import os
from dataclasses import asdict
from pathlib import Path

import click

from vsr_runtime.formats.prompt_file import load_prompt
from vsr_runtime.phrase_book import PhraseBook
from vsr_runtime.text.labels import videos_in
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import one_line, show

_prompt = click.argument("prompt", type=options.PATH)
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
    exists = prompt.exists()
    book = PhraseBook(prompt if exists else None, engine)
    book.add(text, takes := _files(videos), cropped=cropped)
    book.save(prompt, force=exists)
    show(f"Added {len(takes)} takes of {text!r} to {prompt}.")


@phrases.command("add-other")
@_prompt
@_videos
@options.engine
@options.cropped
def add_other(prompt: Path, videos: tuple[Path, ...], engine: str | None, cropped: bool) -> None:
    """Add this person's talk, chewing and yawns, to be rejected."""
    book = PhraseBook(prompt, engine)
    book.add_other(takes := _files(videos), cropped=cropped)
    book.save(prompt, force=True)
    show(f"Added {len(takes)} clips of no command to {prompt}.")


@phrases.command()
@_prompt
@click.argument("text")
@options.engine
def remove(prompt: Path, text: str, engine: str | None) -> None:
    """Remove a phrase with its takes."""
    book = PhraseBook(prompt, engine)
    book.remove(text)
    book.save(prompt, force=True)
    show(f"Removed {text!r} from {prompt}.")


@phrases.command()
@_prompt
@click.argument("text")
@click.argument("new_text")
@options.engine
def rename(prompt: Path, text: str, new_text: str, engine: str | None) -> None:
    """Change the text that a phrase is read as."""
    book = PhraseBook(prompt, engine)
    book.rename(text, new_text)
    book.save(prompt, force=True)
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
            f"{one_line(one.text)}: {one.takes} takes, {one.right} right, {one.missed} "
            f"missed, {one.wrong} wrong"
        )
    show(str(found))


def _files(videos: tuple[Path, ...]) -> list[Path]:
    return [
        file for one in videos for file in ([clip.path for clip in videos_in(one)] if one.is_dir() else [one])
    ]
