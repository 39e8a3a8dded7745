"""Accuracy against confidence. A calibrated reader lies on the diagonal."""

from collections.abc import Iterator, Mapping

from vsr_runtime.evaluation.reliability import Reliability
from vsr_sdk import svg

_SIDE, _LEFT, _TOP, _PANEL = 300, 60, 36, 420
_MIDDLE = 'text-anchor="middle"'


def plot_reliability(readers: Mapping[str, Mapping[str, Reliability]]) -> str:
    """Each dot is a tenth of the scale, and its area grows with its count."""
    parts: list[str] = []
    for index, level in enumerate(("words", "sentences")):
        levels = {name: own[level] for name, own in readers.items() if level in own}
        parts += _panel(_LEFT + index * _PANEL, level, levels)
    return svg.picture(2 * _PANEL + 20, _TOP + _SIDE + 56 + 18 * len(readers), parts)


def _panel(left: int, title: str, readers: Mapping[str, Reliability]) -> Iterator[str]:
    def at(confidence: float, accuracy: float) -> tuple[float, float]:
        return left + confidence * _SIDE, _TOP + (1 - accuracy) * _SIDE

    yield svg.text(left, _TOP - 16, f"Share of {title} that are right", 'font-size="14"')
    for mark in (step / 5 for step in range(6)):
        yield svg.line(at(mark, 0), at(mark, 1), "#ddd") + svg.line(at(0, mark), at(1, mark), "#ddd")
        yield svg.text(at(mark, 0)[0], _TOP + _SIDE + 16, f"{mark:g}", _MIDDLE)
        yield svg.text(left - 8, at(0, mark)[1] + 4, f"{mark:g}", 'text-anchor="end"')
    yield svg.line(at(0, 0), at(1, 1), "#666")
    yield svg.text(left + _SIDE / 2, _TOP + _SIDE + 34, "Confidence", _MIDDLE)
    for row, (name, own) in enumerate(readers.items()):
        colour, y = svg.COLOURS[row % len(svg.COLOURS)], _TOP + _SIDE + 56 + 18 * row
        for one in own.bins:
            yield svg.dot(*at(one.confidence, one.accuracy), 2 + 12 * (one.count / own.count) ** 0.5, colour)
        yield svg.dot(left - 30, y - 4, 5, colour) + svg.text(left - 20, y, f"{name}: {own}")
