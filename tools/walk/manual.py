"""The tutorial's commands, the manual's Python and the examples, run as they stand."""

import re
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STARTING = 60  # seconds that a command in the background may take to answer


def blocks(page: Path, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def tutorial(running: ExitStack) -> None:
    ready_by = 0.0
    for line in "".join(blocks(ROOT / "docs" / "tutorial.md", "sh")).splitlines():
        print("$", line, flush=True)
        words = shlex.split(line.removesuffix("&"))
        if line.endswith("&"):
            process = running.enter_context(subprocess.Popen(words, stdout=subprocess.DEVNULL))
            running.callback(process.terminate)
            ready_by = time.monotonic() + STARTING
            continue
        while (done := subprocess.run(words, capture_output=True, text=True)).returncode:
            if time.monotonic() > ready_by:
                sys.exit(done.stdout + done.stderr)
            time.sleep(0.5)
        ready_by = 0.0
        print(*done.stdout.splitlines()[-25:], sep="\n")


def follow_the_manual() -> None:
    with ExitStack() as running:
        tutorial(running)
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
        if code := "\n".join(blocks(page, "python")):
            print(f"$ python, from {page.name}", flush=True)
            subprocess.run(["python", "-c", code], check=True)
    for example in sorted(ROOT.glob("examples/*.py")):
        print(f"$ python examples/{example.name}", flush=True)
        subprocess.run(["python", example], check=True, stdout=subprocess.DEVNULL)
