"""--html, as a browser shows it."""

import json
import os
import re

import pytest
from browser import Browser
from harness import PROGRAMS, ROOT

NUDGED = {"NUDGE": "1e-9"}
CELLS = "[...e.querySelectorAll('rect')].map(r => [r.classList[0], r.x.baseVal.value, r.width.baseVal.value])"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    opened = Browser(tmp_path_factory.mktemp("profile"))
    yield opened
    opened.close()


@pytest.fixture(scope="module")
def stack(nd_module):
    nd_module.execute("cc", "-O2", "-g", f"-I{ROOT}/include", PROGRAMS / "stack.c", "-o", "stack")
    return nd_module.folder / "stack"


def compare(nd, browser, *command, env=NUDGED, flags=(), status=1):
    """Opens the page for a plain run against one with `env`, and returns the text report."""
    a = nd.trace(*command, flags=flags)
    b = nd.trace(*command, flags=flags, env=env, status=None)
    text = nd.run("diff", a.path, b.path, "--html", "page.html", status=status).stdout
    browser.open(nd.folder / "page.html")
    return text


def the_map(browser):
    return dict(zip(browser.each(".name"), browser.each(".strip", CELLS), strict=True))


def origin_place(browser):
    """The row of the mark, and how far across the map it is drawn."""
    [place] = browser.each(
        ".strip .origin",
        "[e.parentNode.previousSibling.textContent, e.offsetLeft / e.parentNode.offsetWidth]",
    )
    return place


def assert_says_all_of(browser, text):
    shown = "".join(browser.each("h1, #finding"))
    assert re.sub(r"\s", "", shown) == re.sub(r"\s", "", text)


def assert_fits(browser):
    for width in 320, 1000:
        browser.emulate(width=width)
        assert browser.evaluate("document.documentElement.scrollWidth") == width


def luminance(colour):
    red, green, blue = ((int(part) / 255) ** 2.2 for part in re.findall(r"\d+", colour)[:3])
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_a_divergence_is_told_and_mapped(nd, browser, stack):
    text = compare(nd, browser, stack, 10, 4, 3, 2, env=NUDGED | {"OMP_NUM_THREADS": "7"})
    assert_says_all_of(browser, text)
    assert browser.each("section", "e.id") == ["finding", "map", "growth", "elements", "settings"]
    late, early = [["same", 0, 4], ["d5", 4, 6]], [["same", 0, 3], ["d5", 3, 7]]
    assert the_map(browser) == {
        "net.0.attention": late,
        "net.0.mlp": late,
        "net.1.attention": early,
        "net.1.mlp": early,
    }
    assert origin_place(browser) == ["net.1.attention", pytest.approx(0.35, abs=0.01)]
    assert browser.each(".chart circle")[2:5] == ["step 2: 0", "step 3: 50", "step 4: 100"]
    assert "ndbisect explain" in browser.each("#elements")[0]
    [row] = browser.each("tr.differs", "[...e.children].map(cell => cell.textContent)")
    assert (row[0], row[2]) == ("OMP_NUM_THREADS variable", "7")
    assert "cpu.model " in browser.each("tr.alike th")
    assert_fits(browser)


def test_it_is_readable_in_light_and_dark(nd, browser, stack):
    compare(nd, browser, stack, 10, 4, 3, 2)
    for scheme in "light", "dark":
        browser.emulate(scheme)
        [ground] = map(luminance, browser.each("body", "getComputedStyle(e).backgroundColor"))
        assert (ground > 0.5) == (scheme == "light")
        for ink in map(
            luminance, set(browser.each("h1, dt, dd, .note, .name, td", "getComputedStyle(e).color"))
        ):
            assert (max(ink, ground) + 0.05) / (min(ink, ground) + 0.05) > 4.5
        assert (
            len(set(browser.each("#map .legend i:not(.origin)", "getComputedStyle(e).backgroundColor"))) == 6
        )


def test_sketches_give_sizes(nd, browser, stack):
    compare(nd, browser, stack, 10, 4, 3, 2, flags=["--sketch"])
    sizes = [float(text.split(": ")[1]) for text in browser.each(".chart:first-child circle")]
    # Four of 32 elements near 0.43 are 1e-9 off.
    assert len(sizes) == 7 and sizes[0] == pytest.approx(2e-9 / (0.45 * 32**0.5), rel=0.6)
    assert "under 1e-" in browser.each("#map .legend")[0]


@pytest.mark.parametrize("verdict, env, status", [("identical", {}, 0), ("inconclusive", {"FAIL": "1"}, 2)])
def test_the_other_verdicts(nd, browser, stack, verdict, env, status):
    assert_says_all_of(browser, compare(nd, browser, stack, 10, 4, 3, 2, env=env, status=status))
    assert browser.each(".verdict") == [verdict]
    assert browser.each("section", "e.id") == ["finding", "map", "settings"]
    assert set(browser.each(".strip rect", "e.classList[0]")) == {"same"}


def test_a_run_with_no_ops(nd, browser):
    assert_says_all_of(browser, compare(nd, browser, "true", status=2))
    assert browser.each("section", "e.id") == ["finding", "settings"]


def test_without_layers_and_steps_it_maps_lines_by_op_order(nd, browser, stack):
    compare(nd, browser, stack, 10, 4, 3, 2, "-")
    [(line, cells)] = the_map(browser).items()
    assert re.search(r"stack\.c:\d+$", line)
    assert cells == [["same", 0, 14], ["d5", 14, 26]]
    assert browser.each(".unit") == ["op"]
    assert browser.each(".chart circle")[-1] == "op 39: 65"


def test_explain_pictures_the_elements(nd, browser, stack):
    a, b = nd.trace(stack, 4, 2, 1, 1), nd.trace(stack, 4, 2, 1, 1, env=NUDGED)
    text = nd.run("explain", a.path, b.path, "-o", "lab", "--html", "page.html", status=1).stdout
    browser.open(nd.folder / "page.html")
    assert_says_all_of(browser, text)
    assert "4 of its 32 elements differ" in browser.each("#elements")[0]
    assert browser.each(".heat", "e.getAttribute('viewBox')") == ["0 0 8 4"]
    drawn = browser.each(".heat path", "(b => [b.x, b.y, b.width, b.height])(e.getBBox())")
    assert [box for box in drawn if box[2]] == [[4, 1, 4, 1]]
    assert_fits(browser)


def test_names_stay_text(nd, browser, stack):
    name = b"</title></svg><img src=x>\"'><script>&amp;%s\x1b[31m\xff\xc3\xa9" + b"w" * 90
    shown = "</title></svg><img src=x>\"'><script>&amp;%s\\x1b[31m\\xffé" + "w" * 90
    text = compare(nd, browser, stack, 4, 2, 1, 1, os.fsdecode(name), env=NUDGED | {"XLA_FLAGS": "<b>"})
    assert_says_all_of(browser, text)
    assert browser.each(".name", "[e.textContent, e.title]")[1] == [f"{shown}.0.mlp"] * 2
    assert browser.each("tr.differs td:last-child") == ["<b>"]
    assert not re.search("[\0-\t\v-\x1f]", (nd.folder / "page.html").read_text(encoding="utf-8"))
    assert_fits(browser)


def test_a_million_ops_make_a_small_page(nd, browser, stack):
    text = compare(nd, browser, stack, 1000, 1000, 305, 501)
    assert "step 305, after 305,501 identical ops" in text
    assert (nd.folder / "page.html").stat().st_size < 100_000
    assert browser.evaluate("document.querySelectorAll('*').length") < 2000
    assert 10 < len(the_map(browser)) <= 42
    assert origin_place(browser) == ["net.250.mlp", pytest.approx(0.305, abs=0.01)]
    counts = re.findall(r"([\d,]+) ops? (differing|agreeing)", " ".join(browser.each(".strip title")))
    for state, total in ("agreeing", 305_501), ("differing", 694_499):
        assert sum(int(count.replace(",", "")) for count, word in counts if word == state) == total


def test_it_goes_with_json_and_into_the_folder_of_check(nd, browser, stack):
    done = nd.run("check", "--json", "-o", "out/", "--html", "out/page.html", "--", stack, 3, 2, 0, 0)
    assert json.loads(done.stdout)["verdict"] == "identical"
    browser.open(nd.folder / "out/page.html")
    assert browser.each("h1") == ["The runs are identical: 6 ops in 3 steps."]


@pytest.mark.parametrize(
    "file, cause", [("missing/page.html", "No such file"), (".", "Is a directory"), ("--", "needs the name")]
)
def test_a_file_that_cannot_be_written_stops_it_before_any_run(nd, file, cause):
    assert cause in nd.run("check", "--html", file, "--", "touch", "ran", status=2).stderr
    assert list(nd.folder.iterdir()) == []


def test_trouble_leaves_an_old_page_and_a_full_disk_is_trouble(nd, stack):
    nd.write("page.html", "old")
    nd.run("diff", "no", "traces", "--html", "page.html", status=2)
    assert (nd.folder / "page.html").read_text() == "old"
    trace = nd.trace(stack, 3, 2, 0, 0)
    done = nd.run("diff", trace.path, trace.path, "--html", "/dev/full", status=2)
    assert "identical" in done.stdout and "No space left" in done.stderr
