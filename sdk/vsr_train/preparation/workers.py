"""Processes for the work on pictures, which holds Python's lock too long for threads to fill many cores."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    as_completed,
    wait,
)
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TypeVar

import cv2

from vsr_runtime.errors import TrainingError

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_ON_WINDOWS = 61


@dataclass(frozen=True)
class Workers:
    pool: Executor
    count: int

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
        """As they finish, so that one long recording holds up no others. Only a few wait in memory."""
        pending: dict[Future[Result], Item] = {}
        for item in items:
            pending[self.pool.submit(work, item)] = item
            done, _ = wait(pending, None if len(pending) > self.count else 0, FIRST_COMPLETED)
            yield from ((pending.pop(future), future.result()) for future in done)
        yield from ((pending.pop(future), future.result()) for future in as_completed(list(pending)))


def cores_per_process() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(cores // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1)


@contextmanager
def started_workers(count: int | None) -> Iterator[Workers]:
    count = count or cores_per_process()
    count = min(count, _MOST_ON_WINDOWS) if os.name == "nt" else count
    spawn = multiprocessing.get_context("spawn")
    lifeline, held = spawn.Pipe(duplex=False)
    pool = ThreadPoolExecutor(1) if count == 1 else ProcessPoolExecutor(count, spawn, _start, (lifeline,))
    try:
        yield Workers(pool, count)
        pool.shutdown()
    except BrokenExecutor as error:
        raise TrainingError(
            "a worker was killed, perhaps for want of memory. Run the command again with fewer --workers."
        ) from error
    finally:
        held.close()
        pool.shutdown(cancel_futures=True)


def _start(lifeline: Connection) -> None:
    """A worker ends as soon as the pipe closes: when the command is interrupted, fails or is killed."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cv2.setNumThreads(1)
    threading.Thread(target=watch, daemon=True).start()
