"""The fault campaign: python -m tools.faults [WORD...] runs the trials whose names hold every word."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.faults.bench import Breach
from tools.faults.trials import TRIALS, run_trial

RESUME_WITHIN = 2.0


def main() -> None:
    failures = 0
    with TemporaryDirectory() as scratch:
        for name in (name for name in TRIALS if all(word in name for word in sys.argv[1:])):
            try:
                seconds = run_trial(name, Path(scratch))
                if seconds and seconds > RESUME_WITHIN:
                    raise Breach(f"control resumed only after {seconds:.2f} s")
                outcome = "ok, stopped safely" if seconds is None else f"ok, in control after {seconds:.2f} s"
            except Breach as breach:
                failures += 1
                outcome = f"FAILED: {breach}"
            print(f"{name:44} {outcome}", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
