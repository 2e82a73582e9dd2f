#!/bin/sh
# Installs actionlint from conda-forge. Requires micromamba.
set -eu
directory="${XDG_CACHE_HOME:-$HOME/.cache}/allbeads-test-release"

[ -x "$directory/bin/actionlint" ] && exit 0
micromamba create --yes --quiet --prefix "$directory" --channel conda-forge actionlint
