"""The man pages say what --help says, and the docs name only what exists."""

import functools
import os
import re
import subprocess

import pytest
from harness import ROOT
from manual import COMMANDS, DOCS, MAN_PAGES, help_of, prose, spans

SOURCES = [path for top in ("src", "probes", "bisect") for path in (ROOT / top).rglob("*.[ch]")]
# ndbisect sets these for itself.
OWN_VARIABLES = {f"NDBISECT_{name}" for name in "JOURNAL LAST_INFLOWS LAUNCH ROLE ROOT RUN".split()}


@functools.cache
def man(page):
    """The sections of a man page as it is shown, with no line broken."""
    settings = os.environ | {"LC_ALL": "C", "MANWIDTH": "2000"}
    done = subprocess.run(
        ["man", "--warnings=w", "-l", ROOT / page], env=settings, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return dict(re.findall(r"^([A-Z ]+)\n((?:(?: .*)?\n)+)", done.stdout, re.MULTILINE))


def man_of(command):
    return man(f"man/ndbisect-{command}.1")


@functools.cache
def options_of_help(command):
    listed = re.findall(
        r"^  (?:-(.), |    )(--[a-z-]+)(?: ([A-Z][^ a-z]*)(?= ))?", help_of(command), re.MULTILINE
    )
    return {(letter, name, argument.lower()) for letter, name, argument in listed}


def statuses(text):
    return set(re.findall(r"(?<![\w.-])\d+(?![\w-])", text))


def test_every_command_is_listed_and_has_a_page():
    overview, page = help_of(), man("man/ndbisect.1")
    summaries = dict(re.findall(r"^  ([a-z]+)  +([A-Z].*)", overview, re.MULTILINE))
    assert sorted(summaries) == COMMANDS
    assert dict(re.findall(r"ndbisect-(\w+)\(1\)\n +(.*)\.", page["COMMANDS"])) == summaries
    assert MAN_PAGES == [*(f"man/ndbisect-{command}.1" for command in COMMANDS), "man/ndbisect.1"]
    for command, summary in summaries.items():
        assert man_of(command)["NAME"].strip() == f"ndbisect-{command} - {summary[0].lower()}{summary[1:]}"
    assert set(re.findall(r"--[a-z-]+", overview)) == set(re.findall(r"--[a-z-]+", page["SYNOPSIS"]))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_man_page_agrees_with_help(command):
    summary, page = help_of(command), man_of(command)
    assert page["SYNOPSIS"].splitlines()[0].split() == summary.splitlines()[0].lower().split()[1:]

    tags = re.findall(r"^\.TP\n(.*)", (ROOT / f"man/ndbisect-{command}.1").read_text(), re.MULTILINE)
    tags = [re.sub(r'^\.\w+ |\\f.|["\\ ]', "", tag) for tag in tags]
    expected = [
        f"-{letter},{name}{value}" if letter else name + value
        for letter, name, value in options_of_help(command)
    ]
    assert sorted(tag for tag in tags if tag.startswith("-")) == sorted(expected)

    for default in re.findall(r"\(default (\w+)\)", summary):
        assert re.search(rf"default(?: is)? {default}\b", page["OPTIONS"]), default
    paragraphs = summary[summary.index("show this help") : summary.index("Example")]
    assert statuses(page["EXIT STATUS"]) == statuses(paragraphs)
    assert f"ndbisect {command}" in page["EXAMPLES"]


def test_every_variable_is_described_and_no_other():
    code = "".join(path.read_text() for path in SOURCES)
    read = {
        f"NDBISECT_{name}" for name in re.findall(r'(?:VARIABLE_PREFIX "|"NDBISECT_)([A-Z_]*[A-Z])"', code)
    }
    public = read - OWN_VARIABLES
    named = re.compile(r"NDBISECT_[A-Z_]+")
    assert set(named.findall("".join(man(page).get("ENVIRONMENT", "") for page in MAN_PAGES))) == public
    in_docs = set(named.findall("".join(prose(page) for page in DOCS)))
    assert {name for name in in_docs if not name.startswith("NDBISECT_TEST_")} - OWN_VARIABLES == public


@pytest.mark.parametrize("page", DOCS)
def test_the_options_that_a_page_mentions_exist(page):
    for span in spans(page):
        if found := re.match(rf"(?:ndbisect )?({'|'.join(COMMANDS)}) (.*)", span):
            known = {word for letter, name, _ in options_of_help(found[1]) for word in (f"-{letter}", name)}
            assert (
                set(re.findall(r"(?<!\S)--?[a-z][a-z-]*", found[2].split(" -- ")[0].removeprefix("-- ")))
                <= known
            ), span


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\(([^):]+)\)|src=\"([^\":]+)\"", prose(page))
    for target in map("".join, targets):
        file, _, anchor = target.partition("#")
        yield (ROOT / page).parent.joinpath(file).resolve() if file else ROOT / page, anchor


@pytest.mark.parametrize("page", DOCS)
def test_links_and_paths_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists() and (not anchor or anchor in anchors(path)), (path, anchor)
    for span in spans(page):
        if re.fullmatch(r"(src|probes|bisect|tests|tools|examples|include|man)/[\w./*-]*", span):
            assert span.startswith(("probes/toy/", "src/solver", "src/train")) or any(
                ROOT.glob(span.rstrip("/"))
            ), span


def test_the_readme_leads_to_every_page():
    assert {path for path, _ in links("README.md")} >= {ROOT / page for page in DOCS[1:]}


def test_the_pages_that_the_code_names_exist():
    for path in SOURCES + list((ROOT / "python").rglob("*.py")) + list((ROOT / "include").iterdir()):
        for page in re.findall(r"docs/[\w-]+\.md", path.read_text()):
            assert page in DOCS, (path, page)


def test_every_cause_has_its_row():
    kinds = set(re.findall(r'X\(CAUSE_\w+, "([a-z-]+)"', (ROOT / "bisect/finding.h").read_text()))
    tables = prose("docs/causes.md").partition("## None of these")[0]
    rows = set(re.findall(r"^\| `([a-z-]+)` \|.*\|.*\|", tables, re.MULTILINE))
    assert kinds == rows | {"unknown"}
