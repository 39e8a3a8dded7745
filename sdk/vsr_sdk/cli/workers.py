"""A process for each core, for commands that go through many clips.

Much of the work on a clip is Python, so threads mostly wait for the GIL. A forked worker starts at once, and
shares the engine's memory with its parent.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import cv2

from vsr_runtime.errors import VideoError
from vsr_runtime.threads import clip_map, has_one_core, in_order, threaded_map, worker_count

Item = TypeVar("Item")
Result = TypeVar("Result")
_inherited: dict[str, Any] = {}


def can_fork(items: int, backend: str) -> bool:
    """Forking is safe only on Linux, with no other Python thread, and for work that uses no GPU.

    A worker has one core, so fewer items than workers are better read with all cores each.
    """
    safe = sys.platform == "linux" and threading.active_count() == 1 and backend == "cpu"
    return safe and 1 < worker_count() <= items


@contextmanager
def forked_workers(backend: str = "cpu") -> Iterator[None]:
    """Within it, the library's passes over a folder use `forked_map` where they can."""

    def best_map(work: Callable[[Item], Result], items: Sequence[Item]) -> Generator[Result, None, None]:
        return (forked_map if can_fork(len(items), backend) else threaded_map)(work, items)

    token = clip_map.set(best_map)
    try:
        yield
    finally:
        clip_map.reset(token)


def forked_map(work: Callable[[Item], Result], items: Sequence[Item]) -> Generator[Result, None, None]:
    """In order. Workers inherit `work` and `items`, so only the results are pickled."""
    others, context = set(multiprocessing.active_children()), multiprocessing.get_context("fork")
    with ProcessPoolExecutor(worker_count(), context, _start_worker, (work, items)) as pool:
        try:
            yield from in_order(lambda index: pool.submit(_work_on, index), range(len(items)))
        except BrokenProcessPool as error:
            raise VideoError(
                "a process that read the clips was ended, perhaps for lack of memory. "
                "Use smaller videos, or fewer cores with `taskset`."
            ) from error
        except BaseException:  # Ctrl+C must not wait for an hour of video
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


def _start_worker(work: Callable[[Any], Any], items: Sequence[Any]) -> None:
    _inherited.update(work=work, items=items)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    has_one_core.set(True)
    cv2.setNumThreads(1)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _work_on(index: int) -> Any:
    return _inherited["work"](_inherited["items"][index])
