#!/bin/sh
# Installs GitHub's GraphQL schema, on which the fake server runs. Requires npm.
set -eu
directory="${XDG_CACHE_HOME:-$HOME/.cache}/allbeads-test-github/16.0.0"

[ -f "$directory/node_modules/@octokit/graphql-schema/schema.graphql" ] && exit 0
mkdir -p "$directory"
npm install --prefix "$directory" --save-exact --no-audit --no-fund --loglevel=error @octokit/graphql-schema@16.0.0
