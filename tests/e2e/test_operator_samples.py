"""PyTorch's own operator samples: the first of each operator. operator_samples.py runs them all."""

from operator_samples import Sweep, operator


def test_no_operator_crashes_changes_or_raises_a_false_alarm(nd, torch_python):
    with Sweep(nd, torch_python, [("float32", 1, ["forward", "backward", "out", "inplace"])]) as sweep:
        sweep.check(sweep.operators())
    assert sweep.faults == []
    assert len(set(map(operator, sweep.ran("backward")))) >= 500
    # So the heap did hold other garbage, and `diff` saw that.
    assert "empty" in map(operator, sweep.unstable)
