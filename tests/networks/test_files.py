"""Network files: those of earlier releases open, and altered ones do no harm."""

import os
from contextlib import suppress

import numpy as np
import pytest

import nnedge
from nnedge import Failure, InputError, archive
from nnedge.networks import files
from tests.rigs import ROOT

FORMATS = ROOT / "tests" / "formats"
ROWS = [[0.2, 150, -3], [0.9, 280, 1]]
ROUNDS = 150 * int(os.environ.get("EFFORT", 1))
NUMBERS = [-1, 0, 1, 2, 5, 9, 15, 31, 4096, 32767, -32768, 65535, 2**31]
NUMBERS += [1e-40, 1e11, 1e38, 1e300, np.inf, np.nan]


def test_a_floating_point_file_of_format_1_opens():
    predicted = nnedge.load(FORMATS / "mlp-1.npz").predict(ROWS)
    np.testing.assert_allclose(predicted, [[87.4088, 8.9545], [118.9412, 1.002]], atol=1e-3)


def test_a_fixed_point_file_of_format_1_gives_the_same_integers():
    net = nnedge.load(FORMATS / "fixed-1.npz")
    assert net.predict_words(net.encode(ROWS)).tolist() == [[-11258, -3933], [745, -4947]]
    np.testing.assert_allclose(net.predict(ROWS), [[-48.8266, 6.4277], [162.5471, 4.8974]], atol=1e-4)
    net.partial_fit(ROWS, [[0, 0], [100, 10]], rate=0.05, momentum=0.8)
    assert net.predict_words(net.encode(ROWS)).tolist() == [[-9796, -9856], [-2612, -10036]]


def altered(state, random):
    """One leaf with another value, type or shape."""
    key = random.choice(list(state))
    if isinstance(state[key], dict):
        return state | {key: altered(state[key], random)}
    leaf, choice = np.array(state[key]), random.integers(8)
    if choice < 5 and leaf.size and leaf.dtype.kind != "U":
        with np.errstate(all="ignore"):
            place = random.integers(min(leaf.size, random.choice([20, 10**6])))  # headers come first
            leaf.flat[place] = np.array(random.choice(NUMBERS)).astype(leaf.dtype)
    elif choice == 5 and leaf.dtype.kind != "U":
        with np.errstate(all="ignore"):
            leaf = leaf.astype(random.choice(["i1", "i8", "u2", "f2", "f8", "c8", "?", "U8"]))
    else:
        leaf = np.resize(leaf, random.integers(0, [leaf.size + 2, 3])[: random.integers(3)])
    return state | {key: leaf}


def original(kind):
    x = np.random.default_rng(0).random((30, 3))
    makers = {
        "mlp": lambda: nnedge.load(FORMATS / "mlp-1.npz"),
        "fixed-mlp": lambda: nnedge.load(FORMATS / "fixed-1.npz"),
        "rbf": lambda: nnedge.RBF([3, 4, 2]).fit(x, x[:, :2] ** 2),
        "elman": lambda: nnedge.Elman([3, 4, 2]).fit(x, x[:, :2] ** 2),
        "adaline": lambda: nnedge.Adaline([3, 2]).fit(x, x[:, :2]),
        "perceptron": lambda: nnedge.Perceptron([3, 2]).fit(x, x[:, :2] > 0.5),
        "som": lambda: nnedge.SOM([3, 2, 4]).fit(x),
        "hopfield": lambda: nnedge.Hopfield(9).store(np.sign(x - 0.5).reshape(10, 9)[:3]),
    }
    return makers[kind]()


def use(net, random):
    """Every call that reaches the kernel."""
    if isinstance(net, nnedge.Hopfield):
        assert net.recall(np.ones(net.units)).shape == (net.units,)
        return
    x = random.random((random.choice([1, 70]), net.inputs))
    assert len(net.predict(x)) == len(x)
    net.predict(x[0].astype(np.float32))
    net.copy().partial_fit(*[x[0]] if isinstance(net, nnedge.SOM) else [x[0], np.ones(net.outputs)])
    if not isinstance(net, nnedge.SOM):
        assert net.jacobian(x[0]).shape == (net.outputs, net.inputs)
    if isinstance(net, nnedge.MLP):
        net.quantize().predict(x)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", files.KINDS)
def test_a_well_formed_file_with_altered_contents_is_refused_or_works(kind):
    random, state, opened = np.random.default_rng(0), original(kind).state(), 0
    for _ in range(ROUNDS):
        data = archive.pack(altered(altered(state, random) if random.random() < 0.3 else state, random))
        with suppress(InputError, Failure):
            net = files.from_state(archive.unpack(data, "file"))
            opened += 1
            use(net, random)
    assert 0 < opened < ROUNDS
