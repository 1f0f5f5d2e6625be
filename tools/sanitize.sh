#!/usr/bin/env bash
# Build all of the C under sanitizers, and run tests on it through Python.
# Usage: tools/sanitize.sh memory|threads [PYTEST ARGUMENT...]
# EFFORT=100 lengthens the fuzzing and the hand-over. PYTHON names an interpreter that has the test packages.
set -euo pipefail
cd "$(dirname "$0")/.."
case ${1:-} in
memory) sanitizers=address,undefined runtime=libasan.so tests=(tests/networks tests/history tests/control/test_hand_over.py tests/io/test_fuzz.py) ;;
threads) sanitizers=thread runtime=libtsan.so tests=(tests/networks tests/control/test_hand_over.py -k thread) ;;
*) echo "usage: $0 memory|threads [PYTEST ARGUMENT...]" >&2 && exit 2 ;;
esac
shift
[ $# = 0 ] || tests=("$@")
python=$(realpath --no-symlinks "${PYTHON:-.venv/bin/python}")
site=$("$python" -c 'import os, sys; print(os.pathsep.join(p for p in sys.path if p.endswith("site-packages")))')
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

"$python" -m pip install --quiet --no-deps --target "$copy" -Ccmake.build-type=None -Cinstall.strip=false \
  -Ccmake.define.CMAKE_C_FLAGS="-O1 -g1 -fsanitize=$sanitizers -fno-sanitize-recover=all" .
cp -r tests tools examples pyproject.toml "$copy"
cd "$copy"
export ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1 PYTHONMALLOC=malloc PYTHONPATH="$copy:$site"
# -S leaves out an editable install, which would hide this build.
LD_PRELOAD=$(cc -print-file-name=$runtime) "$python" -S -m pytest --quiet --capture=sys --timeout=3600 "${tests[@]}"
