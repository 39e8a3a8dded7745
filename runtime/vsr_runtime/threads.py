"""Pools of threads that keep working when an app's main thread ends, or when it forks."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import cv2

Argument = TypeVar("Argument")
Result = TypeVar("Result")
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Generator[Any, None, None]]
_MAX_WORKERS = 8
has_one_core = ContextVar("has_one_core", default=False)
"""In a worker process, whose siblings use the other cores."""


def submit(
    pool: ThreadPoolExecutor, work: Callable[[Argument], Result], argument: Argument
) -> Future[Result]:
    """In an app's thread that outlives the main one, it does the work itself, after all that came before."""
    if not has_one_core.get():
        with suppress(RuntimeError):
            return pool.submit(work, argument)
        pool.shutdown()
    done = Future[Result]()
    done.set_result(work(argument))
    return done


def worker_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_WORKERS)


def in_order(start: Callable[[Argument], Future[Result]], items: Iterable[Argument]) -> Iterator[Result]:
    """A sliding window, so that a slow consumer does not leave a whole corpus waiting in memory."""
    pending = deque[Future[Result]]()
    for item in items:
        pending.append(start(item))
        if len(pending) >= _MAX_WORKERS * worker_count():
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def threaded_map(
    work: Callable[[Argument], Result], items: Sequence[Argument]
) -> Generator[Result, None, None]:
    pool = ThreadPoolExecutor(worker_count())
    try:
        yield from in_order(partial(submit, pool, work), items)
    finally:
        pool.shutdown(cancel_futures=True)


clip_map = ContextVar[Map]("clip_map", default=threaded_map)
"""How a folder's clips are spread over the cores. The command line, which owns its process, forks."""

_opencv_threads: list[int] = []


def _stop_opencv_pool() -> None:
    """A worker that is falling asleep holds a lock, which a child of `fork` would wait for for ever."""
    _opencv_threads.append(cv2.getNumThreads())
    cv2.setNumThreads(1)


def _restart_opencv_pool() -> None:
    cv2.setNumThreads(_opencv_threads.pop())


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=_stop_opencv_pool, after_in_parent=_restart_opencv_pool, after_in_child=_restart_opencv_pool
    )
