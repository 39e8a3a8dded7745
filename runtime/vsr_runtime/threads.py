"""Work for a pool of threads, which Python closes as soon as the main thread ends."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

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
