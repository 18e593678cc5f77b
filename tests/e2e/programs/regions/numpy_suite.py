"""Each test_victim_NAME passes alone, and fails after test_NAME."""

import random

import numpy as np

np.random.seed(0)
random.seed(0)
SETTINGS = {"scale": 1}


def test_victim_unseeded():
    noise = np.random.default_rng().random((4, 4))
    assert (noise @ noise).all()


def test_victim_steady():
    assert (np.ones((4, 4)) @ np.ones((4, 4))).sum() == 64


def test_global():
    SETTINGS["scale"] = 2


def test_victim_global():
    assert SETTINGS["scale"] == 1


def test_numpy():
    np.random.rand(3)


def test_victim_numpy():
    x = np.random.rand(4, 4)
    assert (x @ x).all() and x[0, 0] == np.random.RandomState(0).rand()


def test_random():
    random.random()


def test_victim_random():
    assert random.random() == random.Random(0).random()
