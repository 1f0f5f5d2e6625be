"""What the networks beside the MLP all promise: files, bad input and threads."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnedge
from nnedge import InputError, archive
from nnedge.networks import files

X = np.random.default_rng(0).normal([500, -3], [50, 0.1], (80, 2))
Y = np.where(X[:, :1] > 500, 30.0, 10.0)
PATTERNS = np.random.default_rng(0).choice([-1, 1], (3, 20))
LAYERS = {"RBF": [2, 9, 1], "Elman": [2, 3, 1], "SOM": [2, 3, 4], "Adaline": [2, 1], "Perceptron": [2, 1]}
learners = pytest.mark.parametrize("name", LAYERS)
networks = pytest.mark.parametrize("name", [*LAYERS, "Hopfield"])


def samples(name, x=X, y=Y):
    return (x,) if name == "SOM" else (x, y)


def fitted(name):
    return getattr(nnedge, name)(LAYERS[name], seed=1).fit(*samples(name))


def trained(name):
    if name == "Hopfield":
        return nnedge.Hopfield(20).store(PATTERNS)
    return fitted(name).partial_fit(*samples(name, y=Y[::-1]))


def answers(net):
    return net.recall(PATTERNS * (np.arange(20) > 5)) if isinstance(net, nnedge.Hopfield) else net.predict(X)


@networks
def test_a_loaded_copied_pickled_or_retrained_network_answers_alike(name, tmp_path):
    net = trained(name)
    net.save(tmp_path / "net.npz")
    twins = nnedge.load(tmp_path / "net.npz"), net.copy(), pickle.loads(pickle.dumps(net)), trained(name)
    expected = answers(net)
    for twin in twins:
        assert type(twin) is type(net)
        assert np.array_equal(answers(twin), expected)


@networks
def test_any_damaged_part_of_a_file_is_refused(name, tmp_path):
    state = archive.unpack(archive.pack(trained(name).state()), name)
    for key in state.keys() - {"kind", "linear_path"}:
        value = state[key]["scale"] if isinstance(state[key], dict) else np.asarray(state[key])
        damages = [value * np.nan, "text", np.ones((2, 2, 2))]
        damages += [np.append(value, value[-1])] if value.ndim else [-1]
        for damaged in damages:
            part = {"offset": 0 * value, "scale": damaged} if isinstance(state[key], dict) else damaged
            files.save(state | {key: part}, tmp_path / "net.npz")
            with pytest.raises(InputError, match=r"net\.npz is damaged"):
                nnedge.load(tmp_path / "net.npz")


@learners
@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X[:, :1], "shape"),
        (X[None], "shape"),
        (X.astype(str), "real numbers"),
        (np.where(X[7, 1] == X, np.nan, X), "nan in row 7, column 1"),
        (np.where(X[7, 1] == X, np.inf, X), "inf in row 7, column 1"),
    ],
)
def test_bad_rows_are_named_and_change_nothing(name, x, message):
    net = fitted(name)
    before = archive.pack(net.state())
    for call, arguments in (
        (net.predict, (x,)),
        (net.fit, samples(name, x)),
        (net.partial_fit, samples(name, x)),
    ):
        with pytest.raises(InputError, match=message):
            call(*arguments)
    assert archive.pack(net.state()) == before


@learners
def test_no_rows_and_bad_settings(name):
    net, none = fitted(name), samples(name, X[:0], Y[:0])
    assert len(net.partial_fit(*none).predict(X[:0])) == 0
    with pytest.raises(InputError, match="no rows"):
        net.fit(*none)
    for rate in np.nan, "0.1":
        with pytest.raises(InputError, match="rate"):
            net.partial_fit(*samples(name), rate=rate)
    for layers in [2], [2, 0, 1], [2, 3, 3, 1], [2, 4000, 2], 5:
        with pytest.raises(InputError, match="layer"):
            type(net)(layers)


@pytest.mark.parametrize("name", ["RBF", "Elman", "Adaline", "Perceptron"])
def test_partial_fit_alone_learns_in_engineering_units(name):
    x, fresh = np.random.default_rng(1).uniform([900, 0.1], [1100, 0.3], (2, 3000, 2))
    y, wanted = (rows @ [[1], [1000]] - 1200 for rows in (x, fresh))
    if name == "Perceptron":
        y, wanted = np.sign(y), np.sign(wanted)
    net = getattr(nnedge, name)(LAYERS[name])
    for row, target in zip(x, y, strict=True):
        net.partial_fit(row, target)
    assert np.abs(net.predict(fresh) - wanted).mean() < 0.2 * wanted.std()


@learners
def test_threads_that_learn_and_predict_at_once_lose_no_step(name):
    net, alone, rows = fitted(name), fitted(name), samples(name, y=Y[::-1])

    def work(_):
        for _ in range(10):
            net.partial_fit(*rows)
            assert np.isfinite([*net.predict(X).flat, *np.ravel(net.predict(X[0]))]).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    for _ in range(40):
        alone.partial_fit(*rows)
    learnt = "centres" if name == "SOM" else "weights"
    assert np.array_equal(getattr(net, learnt), getattr(alone, learnt))
