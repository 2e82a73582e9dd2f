#!/bin/sh
# Installs the description of GitHub's REST API, one file of a large package. Requires npm.
set -eu
directory="${XDG_CACHE_HOME:-$HOME/.cache}/allbeads-test-github/openapi-24.0.0"

[ -f "$directory/api.github.com.json" ] && exit 0
mkdir -p "$directory"
cd "$directory"
archive="$(npm pack --loglevel=error @octokit/openapi@24.0.0)"
tar -xzOf "$archive" package/generated/api.github.com.json >api.github.com.json.tmp
rm "$archive"
mv api.github.com.json.tmp api.github.com.json
