#!/usr/bin/env bash
# Cross-build the aarch64 wheel, and run an ARM Python that has it under qemu-user, beside a copy of the tests and tools.
# Usage: tools/arm_python.sh PYTHON ARGUMENT...   That Python is kept in build/aarch64.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/install_rigs.sh arm arm-python
work=$PWD/build/aarch64
root=$work/root
mkdir -p "$work"

if [ ! -e "$work/ready" ]; then
  rm -rf "$root"
  mmdebstrap --quiet --variant=extract --arch=arm64 --include=python3,libpython3-dev,libstdc++6 bookworm "$root"
  "${PYTHON:-python3}" -m venv "$work/builder"
  # No build isolation below: it would fetch an ARM cffi for this machine's Python.
  "$work/builder/bin/pip" install --quiet scikit-build-core cffi setuptools cmake ninja
  touch "$work/ready"
fi

rm -rf "$work"/{wheel,site,tests}
PATH=$work/builder/bin:$PATH CC=aarch64-linux-gnu-gcc CFLAGS="-idirafter $root/usr/include" \
  _PYTHON_HOST_PLATFORM=linux-aarch64 \
  pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$work/wheel" \
  --config-settings cmake.define.Python_INCLUDE_DIR="$root/usr/include/python3.11" .
"$work/builder/bin/pip" install --quiet --target "$work/site" --python-version 3.11 --only-binary=:all: \
  --platform linux_aarch64 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
  "$work"/wheel/*_aarch64.whl hypothesis pytest pytest-timeout scipy

# Away from the checkout, whose package would shadow the wheel.
mkdir "$work/tests"
cp -r pyproject.toml examples tests tools "$work/tests"
cd "$work/tests"
PYTHONPATH=$work/site OPENBLAS_NUM_THREADS=1 \
  qemu-aarch64 -cpu cortex-a53 -L "$root" "$root/usr/bin/python3.11" "$@"
