"""A study as Markdown tables: methods down, and speakers and minutes across."""

import re
from collections.abc import Callable

import numpy as np

from vsr_train.study.summary import Cell, Column, Grid


def tables(grid: Grid, scored_on: str) -> str:
    return (
        f"## Word error rate, %\n\nOn {scored_on}. The mean over seeds, then the lowest and the highest. "
        "A † marks each seed for which enrolment wrote nothing, so that the base model's score counts.\n\n"
        f"{_table(grid, _wer, lambda cell: cell.wer, 1)}\n"
        "## Normalised NLL\n\nMinus the log-probability of the true sentences among all that may be "
        "said, per word.\n\n"
        f"{_table(grid, lambda cell: f'{cell.normalised_nll:.2f}', lambda cell: cell.normalised_nll, 2)}"
    )


def _wer(cell: Cell) -> str:
    low, high = min(cell.wers), max(cell.wers)
    spread = f" ({low:.1f} to {high:.1f})" if high > low else ""
    return f"{cell.wer:.1f}{spread}{'†' * sum(result.refused for result in cell.results)}"


def _table(grid: Grid, written: Callable[[Cell], str], value: Callable[[Cell], float], decimals: int) -> str:
    first = next(iter(grid.values()))
    amounts: dict[float | None, list[Column]] = {}
    for column in first:
        amounts.setdefault(column[1], []).append(column)
    header = ["Method", "KB per user"]
    for minutes, columns in amounts.items():
        header += [f"{_plain(column[0])}, {first[column].minutes:.2g} min" for column in columns]
        header += [f"Mean, {'all clips' if minutes is None else f'{minutes:g} min'}"] * (len(columns) > 1)
    rows = [header, ["---"] + ["---:"] * (len(header) - 1)]
    for method, cells in grid.items():
        rows.append([method, f"{next(iter(cells.values())).bytes_per_user / 1000:,.1f}"])
        for columns in amounts.values():
            rows[-1] += [written(cells[column]) for column in columns]
            rows[-1] += [f"{np.mean([value(cells[c]) for c in columns]):.{decimals}f}"] * (len(columns) > 1)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _plain(name: str) -> str:
    """A speaker's name is the user's text, and must not become markup."""
    return re.sub(r"([\\`*_\[\]<>|&!~$])", r"\\\1", " ".join(name.split()))
