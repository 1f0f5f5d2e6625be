"""Fixed point: its integers against exact arithmetic, its overflow budget, and its distance from float."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nnedge
from nnedge import MLP, InputError
from nnedge.kernel import Struct, lib, pointer
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.network import Scaling
from nnedge.networks.shape import ACTIVATIONS
from tests.networks import reference
from tests.networks.reference import every_width, on_width


def from_words(inputs, input_bits, layers, weights, linear_path=0):
    """`layers` holds (units, activation, product bits, output bits)."""
    described = [[units, ACTIVATIONS.index(name), *bits] for units, name, *bits in layers]
    words = np.concatenate([[1, inputs, input_bits, len(layers), linear_path], np.ravel(described), weights])
    return FixedMLP(words.astype(np.int16), (Scaling([0] * inputs, 1), Scaling([0] * layers[-1][0], 1)))


def board_forward(words, x):
    net = Struct("nn_fixed")
    assert lib.nn_fixed_open(net.c, pointer(words), len(words))
    signals = np.zeros(net.c.signal_count, np.int16)
    lib.nn_fixed_forward(net.c, pointer(x), pointer(signals))
    return signals[-net.c.outputs :]


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_activation_is_accurate_at_every_argument(name):
    bits = 11 if name in ("linear", "relu") else 15
    net = from_words(2, 15, [(1, name, 19, bits)], [1 << 12, 1 << 4, 0])  # a coarse input and a fine one
    steps = np.arange(-(1 << 19) + 512, 1 << 19)
    x = np.column_stack([steps >> 8, steps & 255]).astype(np.int16)
    exact = reference.FUNCTIONS[name](steps / 2**15) * 2**bits
    assert np.abs(net.predict_words(x)[:, 0] - exact).max() <= 2.5


@every_width
@given(data=st.data())
def test_every_width_gives_the_boards_integers_for_any_words(width, data):
    sizes = data.draw(st.lists(st.integers(1, 4) | st.integers(1, 140), min_size=2, max_size=4))
    path = len(sizes) > 2 and data.draw(st.booleans())
    layers = []
    for units in sizes[1:]:
        name = data.draw(st.sampled_from(ACTIVATIONS))
        output_bits = data.draw(st.integers(0, 15)) if name in ("linear", "relu") else 15
        layers.append((units, name, data.draw(st.integers(24, 30) | st.integers(0, 30)), output_bits))
    random = np.random.default_rng(sum(sizes))
    largest = data.draw(st.sampled_from([500, 32767]))
    weights = random.integers(-largest, largest + 1, MLP(sizes, linear_path=path).shape.weight_count)
    with on_width(width):
        net = from_words(sizes[0], data.draw(st.integers(0, 15)), layers, weights, path)
    for x in random.integers(-32768, 32768, (3, sizes[0])).astype(np.int16):
        assert np.array_equal(net.predict_words(x), board_forward(net.words, x))


@pytest.mark.parametrize("inputs", [1, 2, 3, 14, 15, 126, 127, 4094, 4096])
@pytest.mark.parametrize("product_bits", [0, 15, 30])
def test_the_largest_sums_saturate_and_never_wrap(inputs, product_bits):
    for output_bits in (0, 15):
        net = from_words(
            inputs, 15, [(2, "linear", product_bits, output_bits)], [32767, -32767] * (inputs + 1)
        )
        for word in (32767, -32768):
            x = np.full(inputs, word, np.int16)
            exact = 32767 * (inputs * word + 32768) * 2.0 ** (output_bits - product_bits)
            expected = np.clip([exact, -exact], -32768, 32767)
            assert net.predict_words(x) == pytest.approx(expected, abs=1)
            assert board_forward(net.words, x) == pytest.approx(expected, abs=1)


def test_learning_saturates_weights_and_never_wraps():
    net = from_words(2, 0, [(1, "linear", 15, 0)], [32000, -32000, 0])
    for _ in range(50):
        net.partial_fit([1, -1], [1e9], rate=10, momentum=0.99)
        assert list(net.words[-3:]) == [32767, -32767, 32767]


def test_steps_far_below_one_word_add_up():
    net = from_words(1, 15, [(1, "linear", 27, 15)], [0, 0])
    x, y = np.zeros((2000, 1)), np.full((2000, 1), 0.01)
    assert net.partial_fit(x[0], y[0], rate=0.001, momentum=0).words[-1] == 0
    assert net.partial_fit(x, y, rate=0.001, momentum=0).predict([0]) == pytest.approx(
        0.01 * (1 - np.exp(-2)), abs=3e-4
    )


@pytest.mark.parametrize("name", ACTIVATIONS[:7])
@pytest.mark.parametrize("output", ["linear", "sigmoid"])
@pytest.mark.parametrize(("linear_path", "seed"), [(False, 0), (True, 1)])
def test_learning_follows_floating_point(name, output, linear_path, seed):
    fixed = MLP([3, 7, 5, 2], name, seed, output=output, linear_path=linear_path).quantize()
    fixed.scaling = Scaling.none(3), Scaling.none(2)
    net, random = MLP.from_fixed(fixed), np.random.default_rng(seed)
    x, y, start = random.uniform(-1, 1, (10, 3)), random.uniform(0.7, 1, (10, 2)), net.weights
    for each in (net, fixed):
        each.partial_fit(x, y, rate=0.02, momentum=0.7)
    assert np.abs(net.weights - start).max() > 0.005
    assert fixed.weights == pytest.approx(net.weights, abs=1e-3)


@pytest.mark.parametrize(("activation", "gain"), [("sigmoid", 5), ("relu", 3), ("tanh", 4), ("gaussian", 3)])
def test_a_steep_network_trades_headroom_for_accuracy(activation, gain):
    net, x = MLP([3, 12, 12, 1], activation), np.random.default_rng(0).uniform(-1.4, 1.4, (5000, 3))
    net.weights = gain * net.weights
    net.shape.split(weights := net.weights)[-1][:] *= 4
    net.weights = weights
    with mock.patch("nnedge.networks.formats.ACCURACY", 1):
        roomy = net.quantize()
    errors = [abs(fixed.predict(x) - net.predict(x)).max() for fixed in (net.quantize(), roomy)]
    assert errors[0] < min(0.8 * errors[1], 1e-3 * np.ptp(net.predict(x)))


def test_inputs_far_outside_saturate():
    fixed = MLP([1, 1]).fit([0, 1, 2], [0, 10, 20]).quantize()
    y = fixed.predict([-1e300, -1e3, -1, 3, 1e3, 1e300])[:, 0]
    assert y[0] == y[1] < y[2] == pytest.approx(-10, abs=0.02)
    assert y[5] == y[4] > y[3] == pytest.approx(30, abs=0.02)
    assert MLP([1, 1]).fit([0, 1, 2], [0, 10, 20]).quantize([50]).predict([50]) == pytest.approx(500, abs=0.5)


def test_a_saved_network_goes_on_exactly(tmp_path):
    x, y = reference.rebar(100, 0)
    net = MLP([6, 5, 1], linear_path=True).fit(x, y, iterations=3)
    net.save(tmp_path / "float")
    assert np.array_equal(nnedge.load(tmp_path / "float").quantize().words, net.quantize().words)
    fixed = net.quantize().partial_fit(x, y + 5)
    fixed.save(tmp_path / "fixed")
    twins = [each.partial_fit(x, y) for each in (nnedge.load(tmp_path / "fixed"), fixed.copy(), fixed)]
    for twin in twins[:2]:
        assert np.array_equal(twin.words, fixed.words)
        assert np.array_equal(twin.predict(x), fixed.predict(x))


@given(st.integers(0, 12), st.integers(-32768, 32767) | st.integers(-1, 32))
def test_changed_words_are_refused_or_safe(place, value):
    net = MLP([3, 4, 2], "relu").quantize()
    words = net.words
    words[place] = value
    try:
        changed = FixedMLP(words, net.scaling)
    except InputError:
        assert value != net.words[place]
    else:
        assert changed.predict([1, 2, 3]).shape == (2,)


def test_words_of_the_wrong_length_or_with_no_negation_are_refused():
    net = MLP([3, 4, 2]).quantize()
    for words in (net.words[:-1], np.append(net.words, 0), np.append(net.words[:-1], -32768), net.words[:3]):
        with pytest.raises(InputError, match="not a fixed-point network"):
            FixedMLP(words, net.scaling)
