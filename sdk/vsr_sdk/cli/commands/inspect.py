import json
from typing import Any

import click

from vsr_runtime.formats.manifest import DEFAULT_MODEL
from vsr_sdk.cli.commands import options
from vsr_sdk.cli.description import TENSOR_LISTS, describe
from vsr_sdk.cli.terminal import show


@click.command()
@click.argument("target", default=DEFAULT_MODEL)
@click.option(
    "--tensors", is_flag=True, help="List a prompt's tensors or an engine's slots. JSON always does."
)
@options.output_format
def inspect(target: str, tensors: bool, output_format: str) -> None:
    """Describe a prompt file, an engine or a backbone."""
    facts = describe(target)
    if output_format == "json":
        show(json.dumps(facts))
    else:
        _show_facts(facts if tensors else _with_tensors_counted(facts), "")


def _with_tensors_counted(facts: dict[str, Any]) -> dict[str, Any]:
    return facts | {
        name: f"{len(facts[name])} (--tensors lists them)" for name in TENSOR_LISTS if name in facts
    }


def _show_facts(facts: dict[str, Any], indent: str) -> None:
    for name, value in facts.items():
        if isinstance(value, dict):
            show(f"{indent}{name}:")
            _show_facts(value, indent + "  ")
        elif isinstance(value, list):
            show(f"{indent}{name}:" + "".join(f"\n{indent}  {item}" for item in value))
        elif value is not None:
            show(f"{indent}{name}: {value}")
