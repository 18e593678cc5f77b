"""The man pages and the docs keep up with the command."""

import re

import pytest
from harness import ROOT

COMMANDS = ["check", "diff", "doctor", "explain", "mark", "noise", "show", "trace"]


def options(text):
    return set(re.findall(r"--[a-z]+", text))


def test_every_command_is_listed(nd):
    listed = re.findall(r"^  ([a-z]+)  +[A-Z]", nd.run("--help").stdout, re.MULTILINE)
    assert sorted(listed) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_a_man_page_has_the_options_of_help(nd, command):
    summary = nd.run(command, "--help").stdout
    assert re.search(f"Examples?:\n  ndbisect {command}", summary)
    page = nd.execute("man", "--warnings", "-l", ROOT / "man" / f"ndbisect-{command}.1", env={"LC_ALL": "C"})
    assert page.stderr == ""
    assert set(re.findall(r"^ +(?:-., )?(--[a-z]+)", summary, re.MULTILINE)) <= options(page.stdout)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
