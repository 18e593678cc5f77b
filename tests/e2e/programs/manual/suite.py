"""Stands in for a project's tests."""

import os
import random

import train


def test_flaky():
    assert os.environ["FAULT"] != "flaky" or random.random() < 0.5


def test_sum():
    if os.environ["FAULT"] != "flaky":
        train.train(train.start(), 1)
