"""Pools of threads that keep working when an app's main thread ends, or when it forks."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2

Argument = TypeVar("Argument")
Result = TypeVar("Result")


def submit(
    pool: ThreadPoolExecutor, work: Callable[[Argument], Result], argument: Argument
) -> Future[Result]:
    """In an app's thread that outlives the main one, it does the work itself, after all that came before."""
    try:
        return pool.submit(work, argument)
    except RuntimeError:
        pool.shutdown()
        done = Future[Result]()
        done.set_result(work(argument))
        return done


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
