"""A study's two plots: error against minutes of enrolment, and against bytes per user."""

import io
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vsr_train.study.baselines import BASELINES
from vsr_train.study.summary import Cell, Grid


def error_against_minutes(grid: Grid) -> bytes:
    figure, panels = _panels(grid)
    for speaker, axes in panels.items():
        for index, method in enumerate(grid):
            cells = _cells(grid, method, speaker)
            if not cells[0].bytes_per_user:
                axes.axhline(cells[0].wer, label=method, linestyle=":", color=_colour(index))
                continue
            minutes = [cell.minutes for cell in cells]
            axes.plot(minutes, [cell.wer for cell in cells], label=method, **_style(index, method))
        axes.set_xlabel("Minutes of enrolment")
    return _png(figure, panels)


def error_against_bytes(grid: Grid) -> bytes:
    """Each speaker at their longest enrolment. Bars span the seeds."""
    figure, panels = _panels(grid)
    for speaker, axes in panels.items():
        for index, method in enumerate(grid):
            cell = _cells(grid, method, speaker)[-1]
            if not cell.bytes_per_user:
                axes.axhline(cell.wer, label=method, linestyle=":", color=_colour(index))
                continue
            size, style = cell.bytes_per_user / 1000, {**_style(index, method), "linestyle": ""}
            axes.plot([size], [cell.wer], label=method, **style)
            axes.vlines(size, min(cell.wers), max(cell.wers), color=_colour(index), linewidth=1)
        axes.set(xscale="log", xlabel="KB per user")
    return _png(figure, panels)


def _cells(grid: Grid, method: str, speaker: str) -> list[Cell]:
    own = [cell for (name, _), cell in grid[method].items() if name == speaker]
    return sorted(own, key=lambda cell: cell.minutes)


def _panels(grid: Grid) -> tuple[Figure, dict[str, Axes]]:
    speakers = list(dict.fromkeys(speaker for cells in grid.values() for speaker, _ in cells))
    across = min(len(speakers), 4)
    down = int(np.ceil(len(speakers) / across))
    figure = Figure(figsize=(4.2 * across + 2.2, max(4.2 * down, 0.24 * len(grid))), layout="constrained")
    panels = {speaker: figure.add_subplot(down, across, index + 1) for index, speaker in enumerate(speakers)}
    for speaker, axes in panels.items():
        axes.set_title(speaker, parse_math=False)
        axes.set_ylabel("Word error rate, %")
        axes.grid(alpha=0.25)
    return figure, panels


def _colour(index: int) -> tuple[float, float, float, float]:
    return (0, 0, 0, 1) if index == 0 else colormaps["tab10"]((index - 1) % 10)


def _style(index: int, method: str) -> dict[str, Any]:
    """Baselines are dashed and hollow."""
    baseline = method.split()[0] in BASELINES
    hollow = {"markerfacecolor": "white", "linestyle": "--"} if baseline else {}
    return {"color": _colour(index), "marker": "osD^"[(index - 1) // 10 % 4], **hollow}


def _png(figure: Figure, panels: dict[str, Axes]) -> bytes:
    for axes in panels.values():
        axes.set_ylim(bottom=0)
    figure.legend(*next(iter(panels.values())).get_legend_handles_labels(), loc="outside right upper")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
    return buffer.getvalue()
