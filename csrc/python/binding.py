"""Write the cffi module's C source from the public headers. Usage: binding.py OUTPUT HEADER..."""

import re
import sys
from graphlib import TopologicalSorter
from pathlib import Path

from cffi import FFI


def declarations(header: str) -> str:
    """A header without the preprocessor lines that cffi cannot read. Integer constants stay."""
    return re.sub(r"(?m)^#(?!define \w+ +-?(0x[0-9a-fA-F]+|\d+)[uUlL]* *(/[*/].*)?$)(.*\\\n)*.*", "", header)


def main(output: str, *paths: str) -> None:
    headers = {Path(path).name: Path(path).read_text(encoding="utf-8") for path in paths}
    includes = {name: re.findall(r'#include "(?:.*/)?(.+)"', text) for name, text in headers.items()}
    names = [name for name in TopologicalSorter(includes).static_order() if name in headers]
    ffi = FFI()
    for name in names:
        ffi.cdef(declarations(headers[name]))
    ffi.set_source("nnedge._kernel", "".join(f'#include "{name}"\n' for name in names))
    ffi.emit_c_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
