"""Transcripts as the commands print them."""

import json
from collections.abc import Iterator
from typing import Any

from vsr_runtime.decoding.transcript import Transcript, Update, why_empty


def as_json(result: Transcript | Update, **more: Any) -> str:
    return json.dumps({**more, **result.to_dict()})


def note_on(update: Update) -> str:
    """For an update without a text."""
    if not update.final:
        return update.message or "the mouth is visible"
    return f"not sure. Was it {update.suggestion!r}?" if update.suggestion else why_empty(update)


def notes_on(result: Transcript) -> Iterator[str]:
    """All that the text leaves out."""
    gaps: list[Update] = [one for one in (*result.utterances, *result.events) if not one.text]
    for one in sorted(gaps, key=lambda one: one.start):
        yield f"at {one.start:.1f} s, {note_on(one)}"
    if not result.text and not result.utterances:
        yield why_empty(result)
