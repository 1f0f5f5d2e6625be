"""Timing side by side. Machines slow down for seconds at a time, so contenders take turns in short bursts."""

import time
from collections.abc import Callable, Mapping
from timeit import Timer
from typing import Any

BURST = 0.001  # seconds

Burst = Callable[[int], float]  # does the work that many times, and returns the seconds that it took


def calls(work: Callable[[], object] | str, **names: Any) -> Burst:
    """Times a function, or a statement that may use `names`, which saves the cost of one call."""
    return Timer(work, globals=names).timeit


def long_calls(work: Callable[[], object]) -> Burst:
    """Times by the processor's clock, for work too long to dodge other programs."""
    return Timer(work, timer=time.process_time).timeit


def race(contenders: Mapping[str, Burst], seconds: float = 0.5, least_turns: int = 3) -> dict[str, float]:
    """Each contender's seconds for one piece of work, in its quickest burst."""
    counts = {}
    for name, burst in contenders.items():
        burst(1)
        counts[name] = 1
        while counts[name] < 1 << 20 and burst(counts[name]) < BURST / 2:
            counts[name] *= 2
    best = dict.fromkeys(contenders, float("inf"))
    end, turns = time.monotonic() + seconds, 0
    while turns < least_turns or time.monotonic() < end:
        for name, burst in contenders.items():
            best[name] = min(best[name], burst(counts[name]) / counts[name])
        turns += 1
    return best


def duration(seconds: float) -> str:
    unit, size = next((u for u in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= u[1]), ("ns", 1e-9))
    return f"{seconds / size:.3g} {unit}"


def compare(work: str, ours: float, peer: str, theirs: float, target: float | None = None) -> None:
    """Print one line of a benchmark."""
    ratio = theirs / ours
    verdict = "" if target is None else f"  target {target:g}×{'' if ratio >= target else '  MISSED'}"
    times = f"{duration(ours):>9}  {peer:12} {duration(theirs):>9}"
    print(f"{work:44} {times} {ratio:7.1f}×{verdict}", flush=True)
