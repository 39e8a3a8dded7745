"""Accuracy against confidence, where a calibrated reader lies on the diagonal, and false commands
against misses."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from vsr_runtime.evaluation.reliability import Reliability
from vsr_sdk import svg

_SIDE, _LEFT, _TOP, _PANEL = 300, 60, 36, 420
_MIDDLE = 'text-anchor="middle"'


@dataclass(frozen=True)
class _Axes:
    left: int
    highest: float = 1.0

    def at(self, across: float, up: float) -> tuple[float, float]:
        return self.left + across * _SIDE, _TOP + (1 - up / self.highest) * _SIDE

    def drawn(self, title: str, across: str) -> Iterator[str]:
        yield svg.text(self.left, _TOP - 16, title, 'font-size="14"')
        for mark in (step / 5 for step in range(6)):
            up = mark * self.highest
            yield svg.line(self.at(mark, 0), self.at(mark, self.highest), "#ddd") + svg.line(
                self.at(0, up), self.at(1, up), "#ddd"
            )
            yield svg.text(self.at(mark, 0)[0], _TOP + _SIDE + 16, f"{mark:g}", _MIDDLE)
            yield svg.text(self.left - 8, self.at(0, up)[1] + 4, f"{up:g}", 'text-anchor="end"')
        yield svg.text(self.left + _SIDE / 2, _TOP + _SIDE + 34, across, _MIDDLE)


def plot_evaluation(
    readers: Mapping[str, Mapping[str, Reliability]], trade_off: Mapping[str, tuple[float, float]]
) -> str:
    """`trade_off` has the shares of misses and of false commands at each sensitivity."""
    parts: list[str] = []
    for index, level in enumerate(("words", "sentences")):
        levels = {name: own[level] for name, own in readers.items() if level in own}
        parts += _reliability(_Axes(_LEFT + index * _PANEL), level, levels)
    parts += _trade_off(trade_off) if trade_off else []
    return svg.picture((2 + bool(trade_off)) * _PANEL + 20, _TOP + _SIDE + 56 + 18 * len(readers), parts)


def _reliability(axes: _Axes, title: str, readers: Mapping[str, Reliability]) -> Iterator[str]:
    """Each dot is a tenth of the scale, and its area grows with its count."""
    yield from axes.drawn(f"Share of {title} that are right", "Confidence")
    yield svg.line(axes.at(0, 0), axes.at(1, 1), "#666")
    for row, (name, own) in enumerate(readers.items()):
        colour, y = svg.COLOURS[row % len(svg.COLOURS)], _TOP + _SIDE + 56 + 18 * row
        for one in own.bins:
            yield svg.dot(
                *axes.at(one.confidence, one.accuracy), 2 + 12 * (one.count / own.count) ** 0.5, colour
            )
        yield svg.dot(axes.left - 30, y - 4, 5, colour) + svg.text(axes.left - 20, y, f"{name}: {own}")


def _trade_off(points: Mapping[str, tuple[float, float]]) -> Iterator[str]:
    axes = _Axes(_LEFT + 2 * _PANEL, max(math.ceil(20 * max(false for _, false in points.values())), 1) / 20)
    yield from axes.drawn("Share of other clips that give a command", "Share of commands missed")
    yield from (svg.line(axes.at(*a), axes.at(*b), svg.COLOURS[0]) for a, b in pairwise(points.values()))
    for place in dict.fromkeys(points.values()):
        x, y = axes.at(*place)
        yield svg.dot(x, y, 4, svg.COLOURS[0]) + svg.text(
            x + 7, y - 5, ", ".join(name for name in points if points[name] == place)
        )
    yield svg.text(axes.left, _TOP + _SIDE + 56, "Each dot is labelled with its sensitivity.")
