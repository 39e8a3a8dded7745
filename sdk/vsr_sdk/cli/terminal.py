"""Results go to stdout and progress to stderr."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click
from tqdm import tqdm

from vsr_runtime.formats.scores import Score
from vsr_runtime.progress import OnProgress, Progress
from vsr_sdk.evaluation.report import score_lines

tqdm.monitor_interval = 0  # its monitor is a thread, and workers are forked only where there is none


def printable(text: str) -> str:
    """File names and phrases are the user's text: they must not steer the terminal."""
    return "".join(c if c in "\n\t" else _escaped(c) for c in text)


def one_line(text: object) -> str:
    """For a cell or a line of output, in which a file's name must not start another."""
    return "".join(map(_escaped, str(text)))


def _escaped(character: str) -> str:
    steers = unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
    return repr(character)[1:-1] if steers else character


def show(text: str = "", err: bool = False, encoding: str | None = None) -> None:
    """`encoding` is for a file format that has its own, whatever the terminal's is."""
    with tqdm.external_write_mode():
        click.echo(printable(text).encode(encoding) if encoding else printable(text), err=err)


def show_lines(lines: Iterable[str]) -> None:
    for line in lines:
        show(one_line(line))


def show_scores(scores: Mapping[str, Score], by_position: bool = False) -> None:
    show_lines(score_lines(scores, by_position))


@contextmanager
def progress_bars(in_logs: bool = True) -> Iterator[OnProgress]:
    """One bar per stage on a terminal. A log gets one line per stage, if `in_logs`."""
    bars: dict[str, Any] = {}
    logged = set[str]()

    def report(progress: Progress) -> None:
        if progress.stage not in bars:
            while bars:
                bars.popitem()[1].close()
            bar = tqdm(
                desc=progress.stage, total=progress.total, initial=progress.done, disable=None, leave=False
            )
            bars[progress.stage] = bar
            if bar.disable and in_logs and progress.stage not in logged:
                logged.add(progress.stage)
                show(f"{progress.stage}...", err=True)
        bars[progress.stage].update(progress.done - bars[progress.stage].n)
        if progress.note:
            show(one_line(progress.note), err=True)

    try:
        yield report
    finally:
        for bar in bars.values():
            bar.close()
