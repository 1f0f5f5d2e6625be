#!/usr/bin/env bash
# Run the kernel and controller tests on the aarch64 wheel, under qemu-user.
# Usage: tools/check_aarch64.sh [PYTEST ARGUMENT...]
set -euo pipefail
# Emulated, each training takes a minute, so by default the controller is trained only once.
[ $# -gt 0 ] || set -- tests/test_controller.py::test_it_follows_a_jump_and_tells_of_the_weight_switch \
  tests/control/test_{guards,supervisor}.py tests/networks/test_{float_kernel,fixed}.py -k "not thousandth"
"$(dirname "$0")/arm_python.sh" -m pytest -q --timeout=900 "$@"
