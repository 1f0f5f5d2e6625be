"""Every vector width against the NumPy reference and finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nnedge import MLP
from nnedge.kernel import lib, pointer
from nnedge.networks.network import Scaling
from nnedge.networks.shape import ACTIVATIONS, Activation
from tests.networks import reference
from tests.networks.reference import every_width, on_width


@st.composite
def designs(draw, names, widest):
    sizes = draw(st.lists(st.integers(1, 5) | st.integers(1, widest), min_size=2, max_size=4))
    shaped = st.builds(
        Activation, st.sampled_from(names), st.sampled_from([1, 0.7]), st.sampled_from([0, 0.3])
    )
    return sizes, [draw(shaped) for _ in sizes[1:]], draw(st.booleans())


def build(width, design):
    sizes, activations, linear_path = design
    with on_width(width):
        net = MLP(sizes, activations, linear_path=linear_path)
    random = np.random.default_rng(sum(sizes))
    net.weights = net.weights + random.normal(0, 0.05, net.shape.weight_count)
    net.scaling = tuple(
        Scaling(random.normal(0, 1, n), random.uniform(0.5, 2, n)) for n in (sizes[0], sizes[-1])
    )
    return net, random


@every_width
@given(design=designs(ACTIVATIONS[:7], 150), rows=st.integers(0, 130))
def test_rows_and_batches_match_the_reference(width, design, rows):
    net, random = build(width, design)
    x = random.normal(0, 1, (rows, net.inputs))
    expected = reference.predict(net, x)
    for dtype in (np.float32, np.float64):
        assert net.predict(x.astype(dtype)) == pytest.approx(expected, abs=2e-5)
        for row, wanted in zip(x[:2].astype(dtype), expected, strict=False):
            assert net.predict(row) == pytest.approx(wanted, abs=2e-5)


@every_width
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_activation_is_accurate_over_its_whole_range(width, name):
    net, _ = build(width, ([1, 1], [name], False))
    net.weights, net.scaling = [1, 0], (Scaling([0], 1), Scaling([0], 1))
    s = np.concatenate([np.linspace(-20, 20, 20001), [0, -500, 500]]).astype(np.float32)[:, None]
    assert np.abs(net.predict(s) - reference.FUNCTIONS[name](s.astype(float))).max() < 5e-7


@every_width
@settings(max_examples=25)
@given(design=designs(ACTIVATIONS[:7], 20))
def test_derivatives_match_finite_differences(width, design):
    net, random = build(width, design)
    x, weights = random.normal(0, 1, net.inputs), net.weights
    y, by_inputs, by_weights = net.linearise([x, x])
    assert y[1] == pytest.approx(reference.predict(net, x), abs=1e-5)
    expected = reference.differences(lambda v: reference.predict(net, v, weights), x)
    np.testing.assert_allclose(by_inputs[1], expected, atol=2e-5)
    expected = reference.differences(lambda w: reference.predict(net, x, w), weights)
    np.testing.assert_allclose(by_weights[1], expected, atol=5e-5)


@every_width
@settings(max_examples=25)
@given(design=designs(ACTIVATIONS[:7], 140))
def test_a_step_is_the_gradient_plus_momentum(width, design):
    net, random = build(width, design)
    change = 0
    for _ in range(3):
        x, target, before = random.normal(0, 1, net.inputs), random.normal(0, 1, net.outputs), net.weights
        y, _, by_weights = net.linearise(x)
        change = 0.002 * ((target - y) / net.scaling[1].scale ** 2) @ by_weights + 0.6 * change
        net.partial_fit(x, target, rate=0.002, momentum=0.6)
        np.testing.assert_allclose(net.weights - before, change, atol=1e-6)
    # Wrong if the padding is no longer zero.
    assert net.predict(x) == pytest.approx(reference.predict(net, x), abs=2e-5)


@every_width
@settings(max_examples=15)
@given(design=designs(reference.SMOOTH, 14), rows=st.integers(1, 250))
def test_the_normal_equations_are_those_of_the_jacobian(width, design, rows):
    net, random = build(width, design)
    net.scaling = Scaling(np.zeros(net.inputs), 1), Scaling(np.zeros(net.outputs), 1)
    x, target = (random.normal(0, 1, (rows, n)).astype(np.float32) for n in (net.inputs, net.outputs))
    emphasis = random.uniform(0.5, 2, net.outputs)
    y, _, by_weights = net.linearise(x)
    j = (by_weights * emphasis[:, None]).reshape(y.size, -1)
    curvature, gradient = net._core.normal_equations(x, target, emphasis)
    np.testing.assert_allclose(np.triu(curvature), np.triu(j.T @ j), atol=1e-5 * (j.T @ j).max())
    np.testing.assert_allclose(gradient, j.T @ ((target - y) * emphasis).ravel(), atol=1e-4 * rows)
    descent = net._core.descent(x, ((target - y) * emphasis**2).astype(np.float32))
    np.testing.assert_allclose(descent, gradient, atol=1e-4 * rows)
    assert net._core.errors(x, target) == pytest.approx(((target - y) ** 2).sum(axis=0), rel=1e-4)


@given(st.integers(1, 150))
def test_cholesky_solves_and_inverts(n):
    random = np.random.default_rng(n)
    root, b = random.normal(size=(n + 3, n)), random.normal(size=n)
    a = root.T @ root
    factor, x, variances = np.triu(a), b.copy(), np.empty(n)
    assert lib.nn_cholesky(pointer(factor), n)
    lib.nn_cholesky_solve(pointer(factor), n, pointer(x))
    lib.nn_cholesky_variances(pointer(factor), n, pointer(variances), pointer(np.empty(n * n)))
    assert a @ x == pytest.approx(b, abs=1e-8)
    assert variances == pytest.approx(np.diag(np.linalg.inv(a)))
    assert not lib.nn_cholesky(pointer(-a), n)
