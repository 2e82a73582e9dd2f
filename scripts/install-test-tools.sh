#!/bin/sh
# Installs the programs and schemas without which tests skip. Run it as `make test-tools`; .ci/run also calls it.
# Requires Debian or Ubuntu, micromamba, and root or sudo if a Debian package is missing.
set -eu
cd "$(dirname "$0")/.."

tools_directory="${XDG_CACHE_HOME:-$HOME/.cache}/allbeads-test-tools"
PATH="$tools_directory/node/bin:$PATH"

fail() {
    echo "error: $*" >&2
    exit 1
}
install_conda_package() { # PREFIX_NAME PACKAGE_SPEC
    micromamba create --yes --quiet --prefix "$tools_directory/$1" --channel conda-forge "$2"
}
install_debian_packages() { # PROGRAM:PACKAGE...
    packages=""
    for pair; do
        command -v "${pair%:*}" >/dev/null || packages="$packages ${pair#*:}"
    done
    [ -n "$packages" ] || return 0
    command -v apt-get >/dev/null || fail "apt-get was not found. Install the equivalents of:$packages"
    sudo=""
    [ "$(id -u)" = 0 ] || sudo=sudo
    $sudo apt-get update -qq
    # Chromium's recommended packages include most of a desktop environment.
    # shellcheck disable=SC2086
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages >/dev/null
}

command -v micromamba >/dev/null ||
    fail "micromamba was not found. It installs bd, actionlint and Node.js from conda-forge. Add it to PATH."

# Debian's Node.js is too old.
if ! node -e 'process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)' 2>/dev/null || ! command -v npm >/dev/null; then
    install_conda_package node nodejs=26
    hash -r
fi

install_debian_packages bwrap:bubblewrap chromium:chromium dot:graphviz fish:fish openssl:openssl python3:python3 \
    redis-server:redis-server ssh:openssh-client systemd-analyze:systemd tmux:tmux zsh:zsh &
debian_pid=$!
trap wait EXIT

[ -x "$tools_directory/beads/bin/bd" ] || install_conda_package beads beads=0.62.0
tests/release/install.sh
tests/agents/install.sh
tests/github/install.sh
tests/github/install-openapi.sh
tests/jira/install.sh
wait "$debian_pid"
