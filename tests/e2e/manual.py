"""Reads the manual: the README, docs/, the man pages and --help, and the shell commands that they show."""

import re
import subprocess
from dataclasses import dataclass

from harness import NDBISECT, ROOT

COMMANDS = ["check", "diff", "doctor", "explain", "mark", "noise", "show", "trace"]
DOCS = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
MAN_PAGES = sorted(f"man/{page.name}" for page in (ROOT / "man").glob("*.1"))
HELPS = ["--help", *(f"{command} --help" for command in COMMANDS)]
PAGES = DOCS + MAN_PAGES + HELPS

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
VARIABLES = r"(?:[A-Z_]+=(?:\$\(.*?\)|\S)* +)*"
# How a command starts, where neither a fence nor a prompt says that it is one.
START = re.compile(
    VARIABLES + r"(ndbisect [a-z-]|(python3?|pip|uv|git|meson|ninja|sudo|cc|tar|scp|srun) .* "
    r"|pip install |pkg-config -|(tools|\.ci)/[\w-]+(\.py)?( |$)|build[\w-]*/\S*\w( |$))"
)
# What leaves a command to be filled in, as DIR does.
PLACEHOLDER = re.compile(r"…|(?<![\w$=.-])[A-Z]+(?![\w=.-])")
BARE_NAME = re.compile(r"ndbisect (?!doctor)[a-z]+( --[a-z-]+)*|git bisect run|pip install -e")


@dataclass
class Shown:
    text: str
    output: str = ""


def help_of(*command):
    return subprocess.run([NDBISECT, *command, "--help"], capture_output=True, text=True, check=True).stdout


def prose(page):
    return FENCE.sub("", (ROOT / page).read_text())


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def script(text):
    lines = (re.sub(r"(^|\s)# .*", "", line).strip() for line in re.sub(r"\\\n\s*", "", text).splitlines())
    return [Shown(line) for line in lines if line]


def transcript(text):
    """The commands after `$ `, with what they print. Without prompts, the lines that look like commands."""
    parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", text, flags=re.MULTILINE)
    prompted = [
        Shown(script(line)[0].text, output) for line, output in zip(parts[1::2], parts[2::2], strict=True)
    ]
    return prompted or [line for line in script(text) if START.match(line.text)]


def shown_in(page):
    """A page's commands: those of its examples in their order, and then the whole ones in its sentences."""
    if page in HELPS:
        return script(re.search(r"^Examples?:\n((?:  .*\n)+)", help_of(*page.split()[:-1]), re.MULTILINE)[1])
    text = (ROOT / page).read_text()
    if page in MAN_PAGES:
        source = "".join(re.findall(r"^\.EX\n(.*?)^\.EE", text, re.MULTILINE | re.DOTALL))
        return script(source.replace(r"\-", "-").replace(r"\(aq", "'").replace(r"\e", "\\"))
    shown = []
    for language, block in FENCE.findall(text):
        if language in ("sh", "bash", "shell"):
            shown += script(block)
        elif language in ("", "console", "text"):
            shown += transcript(block)
    for span in spans(page):
        whole = START.match(span) and not PLACEHOLDER.search(span) and not BARE_NAME.fullmatch(span)
        if whole and span not in (command.text for command in shown):
            shown.append(Shown(span))
    return shown
