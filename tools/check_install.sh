#!/usr/bin/env bash
# Install the last commit as users do, with no extras, and use it outside the checkout as an ordinary user.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/tools/install_rigs.sh" python modbus cortex-m
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone --quiet "$root" source

walk() {
  set -euo pipefail
  python3 -m venv venv
  export PATH="$PWD/venv/bin:$PATH"
  pip wheel --quiet --no-deps ./source
  for source in "git+file://$PWD/source" ./nnedge-*.whl; do
    pip uninstall --quiet --yes nnedge 2>/dev/null
    pip install --quiet "$source"
    time nnedge demo --steps 200 --port 0 | tail -n 4
  done
  rm -r source/nnedge # it would shadow the installed package
  cd source
  python -m tools.walk
}

user=()
if [ "$(id -u)" = 0 ]; then
  chown -R nobody "$scratch"
  user=(setpriv --reuid=nobody --regid=nogroup --clear-groups env HOME="$scratch" PATH=/usr/bin:/bin)
fi
"${user[@]}" bash -c "$(declare -f walk); walk"
