import json
from dataclasses import asdict

import click

from vsr_runtime import extras
from vsr_runtime.formats.manifest import DEFAULT_MODEL, find_engine
from vsr_runtime.inference.engine import checked_manifest
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.terminal import show


@click.command()
@options.engine
@click.option("--test", is_flag=True, help="Also compare each backend that starts with the CPU.")
@options.output_format
def doctor(engine: str | None, test: bool, output_format: str) -> None:
    """Report what is installed, which backends start, and the fix for those that do not."""
    from vsr_sdk import device
    from vsr_sdk.cli import diagnosis

    checked_manifest(find_engine(engine))
    hardware, versions = device.hardware(), device.versions()
    backends = list(diagnosis.try_backends(engine or DEFAULT_MODEL, hardware, versions, test))
    has_cuda_build = "onnxruntime-gpu" in versions and diagnosis.loads_cuda_build()
    findings = [*backends, *diagnosis.offline_cores(hardware), *diagnosis.clashes(versions, has_cuda_build)]
    chosen = next((one.subject for one in reversed(backends) if one.problem is None), None)
    present = {extra: extras.has(extra) for extra in ("train", "llm", "transcribe")}
    if output_format == "json":
        facts = {"hardware": hardware, "versions": versions, "extras": present, "auto": chosen}
        show(json.dumps({**facts, "findings": list(map(asdict, findings))}))
    else:
        for name, fact in hardware.items():
            show(f"{name}: {fact}")
        show("installed: " + ", ".join(f"{name} {version}" for name, version in versions.items()))
        show(
            "extras: "
            + ", ".join(f"{extra} {'yes' if has else 'no'}" for extra, has in present.items())
            + "\n"
        )
        for one in findings:
            show(
                f"{one.subject}: starts"
                if one.problem is None
                else f"{one.subject}: {one.problem}\n  fix: {one.fix}"
            )
            for check in one.checks:
                show(f"  {check.name}: {check.result}{'' if check.passed else '  FAILED'}")
        show(f"\nauto uses: {chosen or 'nothing'}")
    if chosen is None or (test and any(one.fails_test for one in backends)):
        raise SystemExit(1)
