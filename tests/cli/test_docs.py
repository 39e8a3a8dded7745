import inspect
import re
import runpy

import pytest

import vsr_sdk
from helpers import ROOT
from vsr_sdk.cli.main import main

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_is_that_of_the_code():
    written = runpy.run_path(ROOT / "tools/write_reference.py")["reference"]()
    assert (ROOT / "docs/api.md").read_text(encoding="utf-8") == written, "run tools/write_reference.py"
    assert all(name in written for name in vsr_sdk.__all__)


@pytest.mark.parametrize(
    "function",
    [vsr_sdk.enroll, vsr_sdk.add_text, vsr_sdk.Recognizer, vsr_sdk.Recognizer.read, vsr_sdk.PhraseBook],
)
def test_each_argument_is_described(function):
    described = re.findall(
        r"^    (\w+): ", inspect.getdoc(function).partition("Args:")[2].partition("\n\n")[0], re.MULTILINE
    )
    assert described == [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading_and_commands_have_their_options(page):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = (
            re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
        )
        assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], anchor
    for name, rest in re.findall(r"(?:^|`)vsr-sdk ([a-z]+)([^`#&\n]*)", text, re.MULTILINE):
        if command := main.get_command(None, name):
            commands = [command, *getattr(command, "commands", {}).values()]
            known = {
                flag
                for one in commands
                for option in one.params
                for flag in option.opts + option.secondary_opts
            }
            assert set(re.findall(r"--[a-z-]+", rest)) <= known | {"--help"}, (name, rest)
