"""Reads reports of `ndbisect noise --json`, and checks their statistics against SciPy."""

import json
import sys

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats


def by_seed(side):
    groups = {}
    for run in side["runs"]:
        groups.setdefault(run["seed"], []).append(run["value"])
    return groups


def check_spreads(side):
    groups = list(by_seed(side).values())
    sizes, means = np.array([len(group) for group in groups]), [np.mean(group) for group in groups]
    within = sum(len(group) * np.var(group) for group in groups) / (sizes.sum() - len(groups))
    assert_allclose([side["mean"], side["run_to_run"] ** 2], [np.mean(means), within])
    if len(groups) > 1:
        size = (sizes.sum() - (sizes**2).sum() / sizes.sum()) / (len(groups) - 1)
        alone = max(within * (stats.f_oneway(*groups).statistic - 1) / size, 0)
        assert_allclose([side["seed_to_seed"], side["seed_alone"] ** 2], [np.std(means, ddof=1), alone], 1e-6)


def check_test(ours, method, theirs):
    assert ours["method"] == method
    assert_allclose(
        [ours["t"], ours["df"], ours["p"], *ours["interval"]],
        [theirs.statistic, theirs.df, theirs.pvalue, *theirs.confidence_interval()],
    )


def power(gap, variances, count):
    freedom = (count - 1) * sum(variances) ** 2 / sum(np.square(variances))
    critical, shift = stats.t.ppf(0.975, freedom), gap / np.sqrt(sum(variances) / count)
    return stats.nct.sf(critical, freedom, shift) + stats.nct.sf(critical, freedom, -shift)


def check(report):
    sides = [report[name] for name in "ab" if report[name]]
    for side in sides:
        check_spreads(side)
    seeded = len(by_seed(sides[0])) > 1
    groups = [list(by_seed(side).values()) for side in sides]
    values = [np.array([np.mean(group) for group in side] if seeded else side[0]) for side in groups]
    a, b = values[0], values[-1]
    variances = [np.var(a, ddof=1), np.var(b, ddof=1)]
    if len(sides) == 2:
        welch = stats.ttest_ind(b, a, equal_var=False)
        check_test(report["unpaired" if seeded else "difference"], "welch", welch)
    if len(sides) == 2 and seeded:
        check_test(report["difference"], "paired", stats.ttest_rel(b, a))
        variances = [np.var(b - a, ddof=1)]
    assert_allclose(power(report["detectable"], variances, len(a)), 0.8, 1e-4)
    gap, count = report["needed"]["gap"], report["needed"]["seeds" if seeded else "repeats"]
    assert power(gap, variances, count) >= 0.8
    assert count == 2 or power(gap, variances, count - 1) < 0.8


if __name__ == "__main__":
    for each in json.load(sys.stdin):
        check(each)
