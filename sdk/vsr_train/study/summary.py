"""A study's results, averaged over seeds and speakers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vsr_train.study.results import Result


@dataclass(frozen=True)
class Cell:
    """One method, for one speaker, at one amount of enrolment: its seeds."""

    results: list[Result]

    @property
    def wers(self) -> list[float]:
        return [100 * result.errors / result.words for result in self.results]

    @property
    def wer(self) -> float:
        return 100 * sum(one.errors for one in self.results) / sum(one.words for one in self.results)

    @property
    def normalised_nll(self) -> float:
        return float(np.mean([result.normalised_nll for result in self.results]))

    @property
    def minutes(self) -> float:
        return float(np.mean([result.seconds_of_video for result in self.results])) / 60

    @property
    def bytes_per_user(self) -> int:
        return self.results[0].bytes_per_user


Column = tuple[str, float | None]
"""A speaker, and minutes of enrolment."""
Grid = dict[str, dict[Column, Cell]]


def by_method(results: Sequence[Result]) -> Grid:
    grid: Grid = defaultdict(lambda: defaultdict(lambda: Cell([])))
    for result in results:
        grid[result.run.label][result.run.speaker, result.run.minutes].results.append(result)
    return {method: dict(cells) for method, cells in grid.items()}
