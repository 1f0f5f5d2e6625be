"""The MLP as its users meet it."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nnedge
from nnedge import MLP, Failure, InputError, archive
from nnedge.networks.shape import Activation
from tests.networks.reference import rebar

X, Y = rebar(200, 0)
FITTED = MLP([6, 5, 1], linear_path=True).fit(X, Y, iterations=20)


@pytest.fixture(params=["float", "fixed"])
def net(request):
    return FITTED.copy() if request.param == "float" else FITTED.quantize()


@pytest.mark.parametrize("linear_path", [False, True])
def test_a_network_widened_from_a_narrow_one_gives_its_outputs_with_units_that_differ(linear_path):
    wide = MLP([3, 47, 5, 30, 2], "tanh", linear_path=linear_path)
    shape = wide.shape.narrowed(150)
    assert shape.sizes == (3, 8, 5, 8, 2)
    narrow = MLP(shape.sizes, "tanh", linear_path=linear_path)
    narrow.weights = np.random.default_rng(0).normal(0, 0.5, shape.weight_count)
    wide.weights = wide.shape.widened_from(shape, narrow.weights)
    x = np.random.default_rng(1).uniform(-1, 1, (50, 3))
    assert wide.predict(x) == pytest.approx(narrow.predict(x), abs=2e-5)
    assert len(np.unique(wide.matrices()[0], axis=1).T) == 47
    assert MLP([800, 1]).shape.narrowed(700) is None


def test_an_input_that_could_overflow_is_refused_even_in_place():
    net, x = MLP([2, 3, 2], "relu"), np.full((50, 2), 3e38, np.float32)
    for rows in x, x[0], x.astype(float):
        for out in None, rows:
            with pytest.raises(InputError, match="far outside"):
                net.predict(rows, out=out)


def test_a_step_that_diverges_leaves_the_fixed_point_formats_alone():
    net = FITTED.copy()
    with pytest.raises(Failure, match="diverged"):
        net.partial_fit(spoilt(1e9), Y, rate=0.05)
    assert np.array_equal(net.quantize().words, FITTED.quantize().words)


def test_fit_stops_at_its_goal_resumes_and_repeats():
    net = MLP([6, 8, 1], seed=3).fit(X, Y, goal=1e-3)
    assert 1e-6 < net.last_fit.error <= 1e-3
    first, scaling = net.weights, net.scaling
    assert net.fit(X[:100], Y[:100], resume=True, iterations=30).last_fit.error < 1e-5
    assert net.scaling == scaling
    assert np.array_equal(net.fit(X, Y, goal=1e-3).weights, first)


def test_a_given_penalty_gives_ridge_regression():
    net = MLP([6, 1]).fit(X, Y, penalty=[1, 2, 3, 4, 5, 6, 0])
    design = np.column_stack([net.scaling[0].to_network(X), np.ones(len(X))])
    ridge = np.linalg.solve(
        design.T @ design + np.diag([1, 2, 3, 4, 5, 6, 0]), design.T @ net.scaling[1].to_network(Y)
    )
    assert net.weights == pytest.approx(ridge[:, 0], abs=1e-4)


def test_constant_columns_one_row_and_huge_offsets_fit():
    x = np.column_stack([1e9 + np.linspace(0, 1, 50), np.full(50, 7.0)])
    y = np.column_stack([1e8 + (x[:, 0] - 1e9) ** 2, np.zeros(50)])
    assert MLP([2, 4, 2]).fit(x, y).predict(x) == pytest.approx(y, abs=2e-3, rel=0)
    assert MLP([2, 4, 2]).fit(x[0], y[0]).predict(x[0]) == pytest.approx(y[0], rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("units", [6, 100])
def test_a_constant_input_has_no_effect_and_a_constant_output_stays(units):
    x, y = np.column_stack([X, np.zeros(len(X))]), np.column_stack([Y, np.full(len(X), 1e6)])
    design = MLP([7, units, 2])
    for net in design.fit(x, y, iterations=20), design.quantize().fit(x, y, iterations=20):
        np.testing.assert_array_equal(net.predict(x + np.eye(7)[-1]), net.predict(x))
        assert (net.predict(x)[:, 1] == 1e6).all()


@pytest.mark.parametrize("fixed", [False, True])
def test_partial_fit_alone_learns_in_engineering_units(fixed):
    net = MLP([6, 8, 1]).quantize() if fixed else MLP([6, 8, 1])
    for _ in range(5):
        for x, y in zip(X, Y, strict=True):
            net.partial_fit(x, y)
    assert np.std(net.predict(X).ravel() - Y.ravel()) < 0.15 * Y.std()
    settled = net.scaling
    assert net.partial_fit(2 * X[0], Y[0]).scaling is settled


def test_partial_fit_keeps_the_scaling_of_given_weights():
    given = MLP([1, 3, 1])
    given.weights = given.weights
    assert given.partial_fit([20], [1]).scaling[0].offset == 0


@pytest.mark.parametrize("size", [1e-4, 0.03, 1, 300])
def test_partial_fit_scales_to_tiny_rows_and_to_those_after_a_start_at_rest(size):
    x = np.random.default_rng(0).uniform(0, size, 1000)
    net = MLP([1, 4, 1]).partial_fit([0], [0]).partial_fit(x, x)
    assert np.std(net.predict(x)[:, 0] - x) < 0.15 * x.std()


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu"])
@pytest.mark.parametrize("signs", [[1], [1, -1]])
def test_partial_fit_on_the_rows_of_a_fit_leaves_it_good(activation, signs):
    x = np.random.default_rng(0).uniform([0, 100], [1, 300], (300, 2))
    y = np.sin(3 * x[:, :1]) * x[:, 1:] * signs
    fitted = MLP([2, 8, len(signs)], activation).fit(x, y)
    bound = 3 * np.std(fitted.predict(x) - y) + 0.01 * y.std()
    for net in fitted.quantize(), fitted:
        assert np.std(net.partial_fit(x, y).predict(x) - y) < bound
        for row, target in zip(x, y, strict=True):
            net.partial_fit(row, target)
        assert np.std(net.predict(x) - y) < bound


def test_a_new_network_has_nothing_to_resume():
    assert np.array_equal(MLP([6, 2, 1]).fit(X, Y, resume=True).weights, MLP([6, 2, 1]).fit(X, Y).weights)


def test_activations_are_named_as_people_write_them():
    net = MLP([1, 2, 2, 1], ["ReLU", "Gaussian", "symmetric logistic"])
    assert [a.name for a in net.shape.activations] == ["relu", "gaussian", "symmetric"]


def test_a_wrong_seed_is_explained():
    with pytest.raises(InputError, match="seed must be"):
        MLP([1, 1], seed=-1)


def test_partial_fit_follows_a_change(net):
    for x, y in zip(X, Y, strict=True):
        net.partial_fit(x, y + 10)
    assert np.mean(net.predict(X) - Y) == pytest.approx(10, abs=1)


def test_any_layout_of_the_same_numbers_gives_the_same_result(net):
    x = X[:60].round()
    expected = net.predict(x)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)
    strided = np.repeat(x, 2, axis=1)[:, ::2]
    for same in (
        x.tolist(),
        x.astype(int),
        x.astype(">f8"),
        x.astype(object),
        np.asfortranarray(x),
        unaligned,
        strided,
    ):
        assert np.array_equal(net.predict(same), expected)
        assert np.array_equal(net.predict(same[0]), net.predict(x[0]))
    assert net.predict(x.astype(np.float32)).dtype == net.predict(x[0].astype(np.float32)).dtype == np.float32
    assert net.predict(np.empty((0, 6))).shape == (0, 1)
    assert net.partial_fit(np.empty((0, 6)), np.empty((0, 1))).jacobian(np.empty((0, 6))).shape == (0, 1, 6)


def test_out_may_be_strided_of_another_precision_or_the_input_itself():
    net, x = MLP([3, 4, 3]), np.random.default_rng(0).random((100, 3), np.float32)
    for rows in (x, x[0]):
        expected, both = net.predict(rows), rows.copy()
        for out in (
            np.empty_like(rows),
            np.empty(rows.shape),
            np.empty((*rows.shape, 2), np.float32)[..., 0],
        ):
            assert net.predict(rows, out=out) is out
            assert np.array_equal(out, expected)
        assert np.array_equal(net.predict(both, out=both), expected)


def spoilt(value):
    x = X.copy()
    x[150, 2] = value
    return x


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda net: net.predict(X[0, :5]), r"shape \(6,\) or \(rows, 6\), not \(5,\)"),
        (lambda net: net.predict(X[None]), "shape"),
        (lambda net: net.predict(None), "shape"),
        (lambda net: net.predict([[1, 2], [3]]), "real numbers"),
        (lambda net: net.predict("abcdef"), "real numbers"),
        (lambda net: net.predict(X + 1j), "real numbers"),
        (lambda net: net.predict(spoilt(np.nan)), "nan in row 150, column 2"),
        (lambda net: net.predict(spoilt(np.inf).astype(np.float32)), "inf in row 150"),
        (lambda net: net.predict(spoilt(np.nan)[150]), "nan"),
        (lambda net: net.predict(X[0], out=np.empty(2)), "out must be"),
        (lambda net: net.predict(X[0], out=np.empty(1, int)), "out must be"),
        (lambda net: net.predict(X[0], out=np.frombuffer(bytes(8))), "read-only"),
        (lambda net: net.jacobian(spoilt(np.nan)), "nan"),
        (lambda net: net.partial_fit(spoilt(np.nan), Y), "nan in row 150"),
        (lambda net: net.partial_fit(X[0], [np.inf]), "y holds inf"),
        (lambda net: net.partial_fit(X, Y[1:]), "200 rows but y has 199"),
        (lambda net: net.partial_fit(X, Y, rate=np.nan), "rate"),
        (lambda net: net.partial_fit(X, Y, momentum=1), "momentum"),
        (lambda net: net.fit(spoilt(np.nan), Y), "nan"),
        (lambda net: net.fit(X[:0], Y[:0]), "no rows"),
        (lambda net: net.fit(X, Y, iterations=0), "iterations"),
        (lambda net: net.fit(X, Y, goal=np.nan), "goal"),
        (lambda net: net.fit(X, Y, goal="1e-3"), "goal must be a number"),
        (lambda _: MLP([6, 1]).fit(X, Y, penalty="high"), "penalty"),
        (lambda net: net.fit(X, Y, momentum=None), "momentum must be a number"),
        (lambda net: net.partial_fit(X, Y, rate="0.1"), "rate must be a number"),
        (lambda net: net.predict(np.ma.masked_greater(X[0], 900)), "nan in row 0, column 3"),
        (lambda net: net.fit(X, Y, iterations=2.5), "whole number"),
    ],
)
def test_misuse_is_explained_and_changes_nothing(net, misuse, message):
    before = net.predict(X)
    with pytest.raises(InputError, match=message):
        misuse(net)
    assert np.array_equal(net.predict(X), before)


def test_learning_that_diverges_changes_nothing():
    net = FITTED.copy()
    for learn in (net.partial_fit, net.fit):
        with pytest.raises(Failure, match="diverged"):
            learn(X, Y + 1, rate=10)
    with pytest.raises(InputError, match="far outside"):
        net.partial_fit(spoilt(1e30), Y)
    assert np.array_equal(net.weights, FITTED.weights)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([[3]], "layers"),
        ([7], "layers"),
        ([[3, 2.5]], "whole"),
        ([[3, 0, 1]], "1 to 4096"),
        ([[4000, 4000]], "limit"),
        ([[3, 2, 1], "sigmod"], "did you mean 'sigmoid'"),
        ([[3, 1], "sigmod"], "did you mean 'sigmoid'"),
        ([[3, 2, 1], ["tanh"] * 3], "1 or 2 activations"),
    ],
)
def test_a_wrong_design_is_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        MLP(*arguments)


@pytest.mark.parametrize("name", ["step", "sign"])
def test_step_and_sign_predict_but_refuse_to_learn(name):
    net = MLP([6, 4, 1], name)
    assert net.quantize().predict(np.ones(6)) == pytest.approx(net.predict(np.ones(6)), abs=1e-3)
    for learn in (net.fit, net.partial_fit, net.quantize().fit, net.quantize().partial_fit):
        with pytest.raises(InputError, match=f"layer 1 uses {name}, whose derivative is zero"):
            learn(X, Y)


def test_threads_on_one_network_lose_no_step_and_see_no_half_step(net):
    alone, row = net.copy(), X[0].astype(np.float32)
    states = {float(alone.predict(row)[0])}
    for _ in range(200):
        states.add(float(alone.partial_fit(X, Y + 20, rate=1e-5).predict(row)[0]))

    def learn():
        for _ in range(100):
            net.partial_fit(X, Y + 20, rate=1e-5)

    with ThreadPoolExecutor() as pool:
        learners, seen = [pool.submit(learn), pool.submit(learn)], set()
        while not all(learner.done() for learner in learners) and len(seen) < 20:
            seen.add(float(net.predict(row)[0]))
    assert seen <= states
    assert np.array_equal(net.predict(X), alone.predict(X))


def test_saved_copied_and_pickled_networks_are_equal_and_apart(tmp_path):
    net = MLP([6, 4, 3, 1], [Activation("gaussian", 0.5, 0.1), "tanh"], linear_path=True)
    net.fit(X, Y, iterations=5).save(tmp_path / "net")
    twins = nnedge.load(tmp_path / "net"), copy.deepcopy(net), pickle.loads(pickle.dumps(net)), net.copy()
    expected = net.predict(X)
    net.fit(X, -Y, iterations=2)
    for twin in twins:
        assert np.array_equal(twin.predict(X), expected)
    for folder in "missing", "net":
        with pytest.raises(Failure, match="cannot write"):
            net.save(tmp_path / folder / "net")
    assert [path.name for path in tmp_path.iterdir()] == ["net"]


@pytest.mark.parametrize("saved", [FITTED, FITTED.quantize()])
@given(data=st.data())
def test_a_damaged_file_is_refused_or_unharmed(saved, data, tmp_path_factory):
    content = bytearray(archive.pack(saved.state()))
    place = data.draw(st.integers(0, len(content) - 1))
    content[place] ^= data.draw(st.integers(1, 255))
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content[: data.draw(st.sampled_from([place, None]))])
    try:
        assert np.array_equal(nnedge.load(path).predict(X), saved.predict(X))
    except InputError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("wrong", [None, "text", np.nan, [], np.full(3, np.nan), np.ones((2, 2)), {"a": 1}])
def test_a_well_formed_file_with_wrong_contents_is_refused(net, wrong, tmp_path):
    for key in net.state():
        state = net.state() | {key: wrong}
        (tmp_path / "net").write_bytes(archive.pack({k: v for k, v in state.items() if v is not None}))
        with pytest.raises(InputError):
            nnedge.load(tmp_path / "net")


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "net.npz", version=1, **{"state/kind": np.array([Trap()])})
    with pytest.raises(InputError, match="damaged"):
        nnedge.load(tmp_path / "net.npz")
    assert not (tmp_path / "ran").exists()
