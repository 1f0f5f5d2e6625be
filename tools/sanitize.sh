#!/usr/bin/env bash
# Build all of the C under ASan and UBSan, and run tests on it through Python.
# Usage: tools/sanitize.sh [PYTEST ARGUMENT...]   PYTHON names an interpreter that has the test packages.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$(realpath --no-symlinks "${PYTHON:-.venv/bin/python}")
site=$("$python" -c 'import os, sys; print(os.pathsep.join(p for p in sys.path if p.endswith("site-packages")))')
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

"$python" -m pip install --quiet --no-deps --target "$copy" -Ccmake.build-type=None -Cinstall.strip=false \
  -Ccmake.define.CMAKE_C_FLAGS="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all" .
cp -r tests tools examples pyproject.toml "$copy"
cd "$copy"
[ $# -gt 0 ] || set -- tests/networks tests/models tests/control
# -S leaves out an editable install, which would hide this build.
LD_PRELOAD=$(cc -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH="$copy:$site" \
  "$python" -S -m pytest --capture=sys "$@"
