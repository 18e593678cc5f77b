"""ThreadSanitizer finds no race in the runtime and the writer."""

from types import SimpleNamespace

import pytest
from gpu import missing
from harness import BUILD

PROGRAM = BUILD / "tests/races/races"
REPORTED = 66
SETTINGS = {
    "plain": {},
    "sketches": {"NDBISECT_SKETCH": "1", "NDBISECT_CAPTURE": "rare"},
    "paused": {"NDBISECT_PAUSED": "1", "NDBISECT_WINDOW": "1-", "NDBISECT_STEPS": "9"},
    "capped": {"NDBISECT_MAX_SIZE": "1M"},
}


def run(nd, *arguments, env, status=0):
    if not PROGRAM.exists():
        missing(f"no {PROGRAM}: build all targets, with a compiler that has ThreadSanitizer")
    # Older sanitizers do not start where addresses are random in more than 28 bits.
    fixed = ["setarch", "-R"] if nd.execute("setarch", "-R", "true", status=None).returncode == 0 else []
    env = env | {"NDBISECT_OUT": "trace", "TSAN_OPTIONS": f"exitcode={REPORTED}:atexit_sleep_ms=0"}
    return nd.execute(*fixed, PROGRAM, *arguments, env=env, status=status)


@pytest.mark.parametrize("settings", SETTINGS)
def test_there_is_no_race(nd, settings):
    done = run(nd, env=SETTINGS[settings])
    assert "Sanitizer" not in done.stderr
    shown = nd.show(SimpleNamespace(path="trace"))
    if settings in ("plain", "sketches"):
        assert (shown["ops"], shown["problems"]) == (int(done.stdout), [])
    assert shown["ops"] > 0


def test_a_race_would_be_found(nd):
    assert "global 'unguarded'" in run(nd, "planted", env={}, status=None).stderr
