"""Writes docs/api.md from the public names' signatures and docstrings. A test holds the page to them.

python tools/write_reference.py
"""

import ast
import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import vsr_sdk
from vsr_runtime.decoding.verifier import SENSITIVITY

PAGE = Path(__file__).parents[1] / "docs/api.md"
_OPENING = """# Python API

Every name here is imported from `vsr_sdk`, and nothing else is public. `tools/write_reference.py` makes
this page from the code. A `PathLike` is a string or a path, and a `PromptSource` is that, bytes or None.
"""
_FIRST = ("Recognizer", "Stream", "Transcript", "Update", "PhraseBook", "enroll")
_CONSTANTS = {"SENSITIVITY": str(SENSITIVITY), "TRACK": "..."}
_SECTION = re.compile(r"^(Args|Returns|Raises):\n", re.MULTILINE)


def reference() -> str:
    named = {name: getattr(vsr_sdk, name) for name in (*_FIRST, *sorted(vsr_sdk.__all__, key=str.lower))}
    errors = {name: one for name, one in named.items() if inspect.isclass(one) and issubclass(one, Exception)}
    parts = [part for name, one in named.items() if name not in errors for part in _entry(name, one)]
    rows = (
        f"| `{name}` | `{one.__base__.__name__}` | {one.__doc__} |"
        for name, one in errors.items()
        if one.__base__
    )
    table = "\n".join(["| Error | Kind of | Cause |", "|---|---|---|", *rows])
    return "\n\n".join([_OPENING.strip(), *parts, "## Errors", table]) + "\n"


def _entry(name: str, public: Any) -> Iterator[str]:
    tree = ast.parse(textwrap.dedent(inspect.getsource(public))).body[0]
    yield f"## {name}"
    if isinstance(tree, ast.FunctionDef):
        yield from (_signature(name, tree), *_described(tree))
        return
    assert isinstance(tree, ast.ClassDef)
    methods = [one for one in tree.body if isinstance(one, ast.FunctionDef)]
    if "Args:" in (ast.get_docstring(tree) or ""):
        yield from (_signature(name, one) for one in methods if one.name == "__init__")
    yield from _described(tree)
    shown = [
        one
        for one in methods
        if one.name[0] != "_" and not (ast.get_docstring(one) or "").startswith("Internal")
    ]
    rows = [*(_fields(tree) if dataclasses.is_dataclass(public) else ())]
    rows += [(one.name, one.returns, ast.get_docstring(one) or "") for one in shown if one.decorator_list]
    if rows:
        cells = (f"| `{field}` | `{_code(kind)}` | {' '.join(text.split())} |" for field, kind, text in rows)
        yield "\n".join(["| Attribute | Type | Meaning |", "|---|---|---|", *cells])
    for method in (one for one in shown if not one.decorator_list):
        yield from (f"### {name}.{method.name}", _signature(method.name, method), *_described(method))


def _fields(tree: ast.ClassDef) -> Iterator[tuple[str, ast.expr | None, str]]:
    for one, after in pairwise([*tree.body, None]):
        if isinstance(one, ast.AnnAssign):
            text = (
                str(after.value.value)
                if isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
                else ""
            )
            is_number = isinstance(one.value, ast.Constant) and bool(one.value.value)
            yield (
                ast.unparse(one.target),
                one.annotation,
                text + (f" By default {_code(one.value)}." * is_number),
            )


def _signature(name: str, function: ast.FunctionDef) -> str:
    arguments = re.sub(r"^self(, )?", "", ast.unparse(function.args))
    result = (
        "" if function.name == "__init__" else f" -> {ast.unparse(function.returns or ast.Constant(None))}"
    )
    arguments = re.sub(r"(?<==)[A-Z_]{3,}\b", lambda match: _CONSTANTS[match[0]], arguments).replace(
        "=", " = "
    )
    line = f"{name}({arguments}){result}".replace("'", '"').replace(" ", "\0")
    wrapped = textwrap.fill(
        re.sub(r",\0(?=[\w*]+[:,=]|\*)", ", ", line), 110, subsequent_indent="    ", break_long_words=False
    )
    return "```python\n" + wrapped.replace("\0", " ") + "\n```"


def _described(node: ast.FunctionDef | ast.ClassDef) -> Iterator[str]:
    if not (text := ast.get_docstring(node)):
        raise ValueError(f"{node.name} is public, and has no docstring")
    summary, *sections = _SECTION.split(text)
    yield summary.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        items = [" ".join(item.split()) for item in re.split(r"\n(?=\S)", textwrap.dedent(body).strip())]
        if title == "Args":
            yield "\n".join(re.sub(r"^(\w+):", r"- `\1`:", item) for item in items)
        else:
            yield f"{title}: " + re.sub(r"\b(\w+Error)\b", r"`\1`", " ".join(items))


def _code(node: ast.expr | None) -> str:
    return ast.unparse(node).replace("|", "\\|").replace("'", "") if node else ""


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
