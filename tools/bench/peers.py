"""The libraries that benchmarks race against. They live in an environment of their own, made on first use."""

import site
import subprocess
import sys
import sysconfig
import venv
from importlib import import_module
from pathlib import Path
from typing import Any

HOME = Path.home() / ".cache" / "nnedge" / f"peers-{sys.implementation.cache_tag}"
REQUIREMENTS = {
    "ai_edge_litert": "ai-edge-litert",
    "casadi": "do-mpc",
    "daqp": "daqp",
    "do_mpc": "do-mpc",
    "flatbuffers": "ai-edge-litert",
    "gekko": "gekko",
    "minisom": "minisom",
    "onnx": "onnx",
    "onnxruntime": "onnxruntime",
    "scipy": "scipy",
    "pyModbusTCP": "pyModbusTCP",
    "simple_pid": "simple-pid",
    "sklearn": "scikit-learn",
    "tomli_w": "tomli-w",
    "torch": "torch==2.13.0",
}


def peer(module: str) -> Any:
    """Import a peer's module, installing it if need be. The project's own packages come first on the path."""
    paths = sysconfig.get_paths("venv", vars={"base": str(HOME), "platbase": str(HOME)})
    if not HOME.exists():
        venv.create(HOME, with_pip=True)
    site.addsitedir(paths["purelib"])
    try:
        return import_module(module)
    except ModuleNotFoundError:
        pip = Path(paths["scripts"]) / "pip"
        subprocess.run([pip, "install", "--quiet", REQUIREMENTS[module.split(".")[0]]], check=True)
        sys.path_importer_cache.clear()
        return import_module(module)
