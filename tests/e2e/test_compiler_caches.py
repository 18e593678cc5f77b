"""The compiler caches that `check` and `explain` give their runs."""

import json

import pytest
from native import compile_with

# Stands in for a compiler that tunes: it keeps its first choice in the cache, and says when it compiles.
TUNER = r"""
    #include <ndbisect.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    int main(int count, char **words) {
        char path[4096];
        int choice = getpid(), warm = 0;
        snprintf(path, sizeof path, "%s/choice", getenv(words[1]));
        FILE *file = fopen(path, "r");
        if (file) {
            warm = fscanf(file, "%d", &choice);
        } else {
            fprintf(fopen(path, "w"), "%d", choice);
            puts("compiled");
        }
        double values[] = {choice, warm, count > 2 ? getpid() : 0};
        ndbisect_record("values", values, NDBISECT_FLOAT64, 3);
    }
"""
VARIABLES = ["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR"]


@pytest.fixture
def cache(nd):
    compile_with(nd, "cc", nd.write("tuner.c", TUNER), "-o", "tuner")
    (nd.folder / "cache").mkdir()
    return nd.folder / "cache"


def compilations(folder):
    return sum(log.read_text().count("compiled") for log in folder.glob("*.log"))


@pytest.mark.parametrize("variable", VARIABLES)
def test_all_runs_start_warm_and_the_users_cache_stays_cold(nd, cache, variable):
    done = nd.run("check", "--json", "-n3", "-o", "out", "--", "./tuner", variable, env={variable: "cache"})
    assert json.loads(done.stdout)["runs"] == 3
    assert compilations(nd.folder / "out") == 1
    assert not list(cache.iterdir()) and not (nd.folder / "out" / "compiler-caches").exists()


def test_what_the_user_has_compiled_is_not_compiled_again(nd, cache):
    (cache / "choice").write_text("7")
    nd.run("check", "-o", "out", "--", "./tuner", VARIABLES[0], env={VARIABLES[0]: str(cache)})
    assert compilations(nd.folder / "out") == 0 and not (nd.folder / "out" / "warm-up").exists()


def test_reruns_share_one_copy(nd, cache):
    env = {VARIABLES[0]: str(cache)}
    a, b = (nd.trace("./tuner", VARIABLES[0], "noisy", env=env) for _ in range(2))
    (cache / "choice").unlink()
    nd.run("explain", a.path, b.path, "--yes", "-o", "out", status=1)
    assert list((nd.folder / "out").glob("rerun*.log")) and compilations(nd.folder / "out") == 1
    assert not list(cache.iterdir())
