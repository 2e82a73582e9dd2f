#!/bin/sh
# Runs `allbeads` for a hook. A Relay worker or a role has its own briefing and guard.
command -v allbeads >/dev/null && [ -z "${AB_ROLE:-}" ] || exit 0
# Exit 2, which a usage error has, would block every prompt and tool. A denial comes as JSON instead.
allbeads "$@" || exit 1
