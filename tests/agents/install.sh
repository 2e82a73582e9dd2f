#!/bin/sh
# Installs the pinned agent CLIs that the tests run. Requires Node.js 26. AB_AGENT_CLIS overrides the directory.
set -eu
directory="${AB_AGENT_CLIS:-${XDG_CACHE_HOME:-$HOME/.cache}/allbeads-test-agents}"
pins="$(dirname "$0")/pins.txt"

cmp -s "$pins" "$directory/installed.txt" && exit 0
mkdir -p "$directory"
rm -f "$directory/installed.txt"
# shellcheck disable=SC2046
npm install --prefix "$directory" --save-exact --no-audit --no-fund --loglevel=error $(cat "$pins")
cp "$pins" "$directory/installed.txt"
