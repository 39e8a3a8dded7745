"""Tells PyInstaller, through an entry point, where the hooks are."""

from pathlib import Path


def hook_dirs() -> list[str]:
    return [str(Path(__file__).parent)]
