"""Keeps progress coming while a large network checks clips, which can take minutes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from torch import nn

from vsr_runtime.progress import OnProgress, Progress

_SECONDS_APART = 0.5


@contextmanager
def at_every_pass(network: nn.Module, on_progress: OnProgress, start: Progress) -> Iterator[OnProgress]:
    """Gives a stand-in for `on_progress`, whose latest report is repeated around the network's passes."""
    latest, since = start, time.monotonic()

    def report(progress: Progress) -> None:
        nonlocal latest, since
        latest, since = replace(progress, note=None), time.monotonic()
        on_progress(progress)

    def repeat(*_: object) -> None:
        if time.monotonic() - since >= _SECONDS_APART:
            report(latest)

    with network.register_forward_pre_hook(repeat), network.register_forward_hook(repeat):
        yield report
