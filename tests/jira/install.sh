#!/bin/sh
# Installs the pinned ADF schema, against which the fake JIRA checks rich text. Requires npm.
set -eu
version=57.7.40
directory="${XDG_CACHE_HOME:-$HOME/.cache}/allbeads-test-adf"

[ -f "$directory/atlaskit-adf-schema-$version.tgz" ] && [ -f "$directory/full.json" ] && exit 0
mkdir -p "$directory"
cd "$directory"
archive="$(npm pack --silent "@atlaskit/adf-schema@$version")"
tar -xzf "$archive" --strip-components=4 package/dist/json-schema/v1/full.json
