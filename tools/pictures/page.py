"""Take the manual's picture of the operator's page, while it controls the simulated heat exchanger."""

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.browser import chromium

FILE = Path(__file__).resolve().parents[2] / "docs" / "page.png"
NNEDGE = [sys.executable, "-m", "nnedge"]
SECONDS = 70  # of control, to fill the shortest span of the trends


def start(running: ExitStack, command: str) -> None:
    process = running.enter_context(subprocess.Popen([*NNEDGE, *command.split()], stdout=subprocess.DEVNULL))
    running.callback(process.terminate)


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with TemporaryDirectory() as folder, chdir(folder), ExitStack() as running:
        start(running, f"sim exchanger --dir heater --period 0.05 --port {port}")
        time.sleep(10)
        subprocess.run([*NNEDGE, "train", "heater/plant.toml", "heater/history.csv"], check=True)
        start(running, "run heater/plant.toml --mode auto --port 0")
        time.sleep(SECONDS)
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            page.goto(json.loads(Path("heater/plant.state/page.json").read_text())["url"])
            page.select_option("select:has(option:text-is('1 minute'))", label="1 minute")
            time.sleep(5)
            page.screenshot(path=FILE, full_page=True)


if __name__ == "__main__":
    main()
