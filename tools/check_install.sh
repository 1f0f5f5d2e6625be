#!/usr/bin/env bash
# Install the last commit as users do, with no extras, and use it outside the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-python3}" -m venv venv
export PATH="$scratch/venv/bin:$PATH"
pip wheel --quiet --no-deps "git+file://$root"
for source in "git+file://$root" ./nnedge-*.whl; do
  pip uninstall --quiet --yes nnedge 2>/dev/null
  pip install --quiet "$source"
  time nnedge demo --steps 200 --port 0 | tail -n 4
done

mkdir walk
cd walk
python "$root/tools/walk.py"
