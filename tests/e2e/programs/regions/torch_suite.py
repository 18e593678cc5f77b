"""Each test_victim_NAME passes alone, and fails after test_NAME."""

import pytest
import torch

torch.randn(2)
UNSEEDED = torch.randn(8)
torch.set_num_threads(1)
torch.manual_seed(0)
SHARED = torch.arange(4.0)
LARGE = torch.randn(16, 1 << 16, generator=torch.Generator().manual_seed(1)).exp()


def first_draws(count):
    return torch.rand(count, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def model():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        return torch.nn.Linear(4, 2, bias=False)


def test_victim_unseeded():
    assert (UNSEEDED * 2).isfinite().all()


def test_draw():
    torch.rand(3)


def test_victim_draw():
    assert torch.equal(torch.rand(2), first_draws(2))


def test_tensor():
    SHARED.mul_(2)


def test_victim_tensor():
    assert (SHARED + 1).sum() == 10


def test_fixture(model):
    with torch.no_grad():
        model.weight.zero_()


def test_victim_fixture(model):
    assert model(torch.ones(4)).any()


def test_seed():
    torch.manual_seed(7)


def test_victim_seed():
    torch.rand(5)
    assert torch.initial_seed() == 0


def test_threads():
    torch.set_num_threads(3)


def test_victim_threads():
    sums = [LARGE[i:].sum() for i in range(12)]
    assert sums and torch.get_num_threads() == 1


def test_dtype():
    torch.set_default_dtype(torch.float64)


def test_victim_dtype():
    third = torch.ones(3) / 3
    assert third[0].item() != 1 / 3
