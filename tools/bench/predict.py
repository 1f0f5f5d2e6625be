"""Benchmark `predict` from Python beside LiteRT and onnxruntime, on float32."""

import numpy as np

from nnedge import MLP
from tools.bench.kernel import OTHER_SHAPES
from tools.bench.runtimes import litert_interpreter, onnx_session
from tools.bench.timing import calls, compare, race

# Beside onnxruntime for one row, and beside LiteRT and onnxruntime for a batch.
TARGETS: dict[tuple[int, ...], tuple[float | None, ...]] = {
    (6, 12, 12, 1): (6, 1.3, 1.3),
    (16, 32, 32, 2): (6, 1, 1.3),
    (32, 128, 128, 4): (4, 1, 1),
}
BATCH, FEW = 4096, 16


def main() -> None:
    for sizes in [*TARGETS, *OTHER_SHAPES, (64, 64), (64, 64, 64, 64)]:
        net, named = MLP(sizes), sizes in TARGETS
        row_target, *batch_targets = TARGETS.get(sizes, (6, None, None))
        best = _race(net, 1, 0.8 if named else 0.2)
        if named:
            compare(f"{net.shape} one row", best["ours"], "LiteRT", best["LiteRT"], 1.5)
            compare(f"{net.shape} one row, out=", best["out"], "LiteRT", best["LiteRT"], 2.5)
        compare(f"{net.shape} one row", best["ours"], "onnxruntime", best["onnxruntime"], row_target)
        best = _race(net, FEW, 0.2)
        compare(f"{net.shape} {FEW} rows", best["ours"], "LiteRT", best["LiteRT"])
        best = _race(net, BATCH, 0.8 if named else 0.2)
        for runtime, target in zip(("LiteRT", "onnxruntime"), batch_targets, strict=True):
            compare(f"{net.shape} {BATCH:,} rows", best["ours"], runtime, best[runtime], target)


def _race(net: MLP, rows: int, seconds: float) -> dict[str, float]:
    batch = np.random.default_rng(0).uniform(-1, 1, (rows, net.inputs)).astype(np.float32)
    x = batch[0] if rows == 1 else batch
    session, (lite, output) = onnx_session(net), litert_interpreter(net, rows)
    names = {"net": net, "x": x, "batch": batch, "y": net.predict(x), "session": session, "lite": lite}
    contenders = {
        "ours": calls("net.predict(x)", **names),
        "out": calls("net.predict(x, out=y)", **names),
        "LiteRT": calls(f"lite.set_tensor(0, batch); lite.invoke(); lite.get_tensor({output})", **names),
        "onnxruntime": calls("session.run(None, {'x': batch})", **names),
    }
    best = race(contenders, seconds)
    for theirs in (lite.get_tensor(output), session.run(None, {"x": batch})[0]):
        np.testing.assert_allclose(theirs, net.predict(batch), atol=1e-4)
    return best


if __name__ == "__main__":
    main()
