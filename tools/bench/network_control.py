"""Benchmark each `[model] network` on dynamic plants, with the predictive law and no other setting."""

from time import process_time

from nnedge.config import Plant
from nnedge.control.dynamic.engine import DynamicEngine
from nnedge.sim.loops import LOOPS
from tools.bench.dynamic import result
from tools.bench.rivals import rival_result


def main() -> None:
    print("The textbook PID's integrated absolute error over nnedge's, and the seconds that training took")
    print(f"{'':8}", *(f"{name:>16}" for name in LOOPS))
    for network in "mlp", "rbf", "elman":
        cells = []
        for name, kind in LOOPS.items():
            tables = kind().plant.model_dump(exclude_unset=True) | {"model": {"network": network}}
            engine, history, start = (
                DynamicEngine(Plant.model_validate(tables)),
                kind().history(),
                process_time(),
            )
            engine.fit(history, lambda done: None)
            seconds = process_time() - start
            score = rival_result(name, "textbook")[0] / result(kind, engine.state(), 0, network=network)[0]
            cells.append(f"{score:9.2f}{seconds:5.1f} s")
        print(f"{network:8}", *cells, flush=True)


if __name__ == "__main__":
    main()
