"""A benchmark's results as a table and as a plot."""

from collections.abc import Iterator
from typing import Any

from vsr_sdk import svg
from vsr_sdk.bench.stages import STAGES

_WIDTH, _LEFT, _BARS, _ROW, _TOP = 860, 290, 400, 26, 92


def table(report: dict[str, Any]) -> Iterator[str]:
    for name, fact in report["hardware"].items():
        yield f"{name}: {fact}"
    yield "versions: " + ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    yield f"video: {report['video']}; {report['runs']} runs of each"
    for result in report["results"]:
        lengths, swap = result["lengths"], result["prompt swap ms"]
        yield f"\n{_title(result)}"
        yield f"{'ms':<16}" + "".join(f"{length['seconds']:>9g} s: p50     p95     p99" for length in lengths)
        for stage in STAGES:
            cells = (length["stages"][stage].values() for length in lengths)
            yield f"{stage:<16}" + "".join("{:>16.1f}{:>8.1f}{:>8.1f}".format(*times) for times in cells)
        factors = (length["real-time factor"] for length in lengths)
        yield f"{'real-time factor':<16}" + "".join(
            f"{f'{one:.3f} ({1 / one:.1f}x real time)':>32}" for one in factors
        )
        yield f"cold start: {result['cold start s']:.2f} s"
        yield "prompt swap: p50 {p50:.2f} ms, p95 {p95:.2f}, p99 {p99:.2f}".format(**swap)
        yield f"peak memory: {result['peak memory MB'] or 'unknown'} MB"
    if len(report["results"]) > 1:
        yield from _ratios(*report["results"])
    for reason in dict.fromkeys(one["reason"] for one in report["skipped"]):
        yield f"\nnot timed: {reason}"


def _ratios(first: dict[str, Any], *others: dict[str, Any]) -> Iterator[str]:
    yield f"\nSpeed against {_title(first)}, by p50 (above 1 is faster)"
    for result in others:
        yield _title(result)
        for stage in ("network", "end to end"):
            yield f"  {stage:<14}" + ", ".join(
                f"{theirs['stages'][stage]['p50'] / own['stages'][stage]['p50']:.2f}x at {own['seconds']:g} s"
                for own, theirs in zip(result["lengths"], first["lengths"], strict=True)
            )


def plot(report: dict[str, Any]) -> str:
    """Each stage's median when run alone, and a mark at the median from end to end, where stages overlap."""
    rows = [(result, length) for result in report["results"] for length in result["lengths"]]
    medians = [[length["stages"][stage]["p50"] for stage in STAGES] for _, length in rows]
    scale = _BARS / max(max(sum(times[:-1]), times[-1]) for times in medians)
    hardware = "; ".join(report["hardware"].values())
    parts = [svg.text(12, 24, "Median time from file to text", 'font-size="16"'), svg.text(12, 44, hardware)]
    for index, (stage, colour) in enumerate(zip(STAGES, (*svg.COLOURS, "black"), strict=True)):
        x = _LEFT + 85 * index
        parts += [svg.box(x, 62, 3 if colour == "black" else 12, 12, colour), svg.text(x + 17, 72, stage)]
    for row, ((result, length), times) in enumerate(zip(rows, medians, strict=True)):
        y, edge = _TOP + row * _ROW, float(_LEFT)
        parts.append(
            svg.text(
                _LEFT - 8, y + 13, f"{_title(result)[-36:]}, {length['seconds']:g} s", 'text-anchor="end"'
            )
        )
        for milliseconds, colour in zip(times, svg.COLOURS, strict=False):
            parts.append(svg.box(edge, y, milliseconds * scale, 18, colour))
            edge += milliseconds * scale
        mark = _LEFT + times[-1] * scale
        parts.append(svg.box(mark - 1.5, y - 2, 3, 22, "black"))
        parts.append(
            svg.text(
                max(edge, mark) + 8,
                y + 13,
                f"{times[-1]:.0f} ms, {1 / length['real-time factor']:.1f}x real time",
            )
        )
    return svg.picture(_WIDTH, _TOP + len(rows) * _ROW + 8, parts)


def _title(result: dict[str, Any]) -> str:
    return f"{result['engine']}, {result['precision']}, {result['backend']}"
