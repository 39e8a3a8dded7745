from pathlib import Path

import click

from vsr_runtime.formats.manifest import DEFAULT_MODEL, find_engine
from vsr_runtime.inference.engine import checked_manifest
from vsr_sdk.cli.terminal import show


@click.command()
@click.argument("engine", default=DEFAULT_MODEL)
@click.option("--force", is_flag=True, help="Build again even if the plan is up to date.")
def build(engine: str, force: bool) -> None:
    """Build an engine's TensorRT plan for this device. It needs no PyTorch."""
    build_and_show(find_engine(engine), force)


def build_and_show(folder: Path, force: bool = False) -> None:
    from vsr_runtime.inference.backends.tensorrt_backend import build_plans

    manifest = checked_manifest(folder)
    show("building, which can take minutes...", err=True)
    plans, gpu = build_plans(folder, manifest, force)
    for plan in plans:
        show(f"Plan: {plan} ({plan.stat().st_size / 1e6:.1f} MB)")
    show(
        f"It agrees with the CPU on the {gpu}."
        if gpu
        else "There is no GPU here. It is checked when it first runs."
    )
