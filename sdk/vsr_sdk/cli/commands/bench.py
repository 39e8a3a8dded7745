import json
from pathlib import Path
from typing import Any

import click

from vsr_runtime.formats.atomic import check_folder_target, write_folder
from vsr_runtime.formats.manifest import DEFAULT_MODEL
from vsr_runtime.inference.backends.choice import BACKENDS
from vsr_runtime.limits import MAX_SECONDS
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.commands.demo import DEMO_CLIPS
from vsr_sdk.cli.terminal import progress_bars, show

_JSON, _PLOT = "bench.json", "bench.svg"


@click.command()
@click.option(
    "--engine", "engines", multiple=True, default=[DEFAULT_MODEL], help="Repeat it to compare with the first."
)
@click.option(
    "--backend", "backends", type=click.Choice(BACKENDS[1:]), multiple=True, show_default="all that start"
)
@click.option("--video", type=options.PATH, default=DEMO_CLIPS / "test/03.mp4", show_default="a drawn face")
@click.option(
    "--seconds",
    type=click.FloatRange(0.5, MAX_SECONDS),
    multiple=True,
    default=[1.5, 3, 9],
    help="A clip length. Repeat it for several.",
)
@click.option("--runs", type=click.IntRange(1, 10_000), default=20)
@options.prompt
@options.output_format
@click.option(
    "--out",
    type=options.PATH,
    metavar="DIR",
    show_default="a new vsr-bench",
    help="For the JSON and the plot.",
)
@options.force
def bench(output_format: str, out: Path | None, force: bool, **job: Any) -> None:
    """Time each stage of reading on this device, by length, engine and backend."""
    from vsr_sdk.bench import report, runner

    names = (Path("vsr-bench" if number == 1 else f"vsr-bench-{number}") for number in range(1, 10**6))
    out = out or next(name for name in names if not name.exists())
    check_folder_target(out, {_JSON, _PLOT}, force)
    with progress_bars() as on_progress:
        results = runner.run_bench(runner.BenchJob(**job), on_progress)
    show(json.dumps(results) if output_format == "json" else "\n".join(report.table(results)))
    files = {_JSON: json.dumps(results, indent=1).encode(), _PLOT: report.plot(results).encode()}
    write_folder(out, files, set(files), force)
    show(f"Wrote {out / _JSON} and {out / _PLOT}.", err=True)
