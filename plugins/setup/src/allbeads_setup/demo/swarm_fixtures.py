"""Fixtures for the demo's swarm steps: git repositories with adapters, and a shell script that acts as the agents."""

import json
import os
from collections.abc import Mapping

from allbeads.errors import AbError
from allbeads.git import Git

_AGENT_NAMES = ("scripted-a", "scripted-b", "scripted-c")

# The first argument is the agent's name. The costs are fictional.
_AGENT_SCRIPT = r"""
prompt=$(cat)
report() {
    usage='"input_tokens": 24000, "output_tokens": 1800, "usd": '$3
    printf '{"status": "%s", "summary": "%s", "usage": {%s}%s}\n' "$1" "$2" "$usage" "$4"
    exit
}
case "$AB_ROLE $AB_BEAD $1" in
reviewer*) report success "It does what the bead asks." 0.08 ;;
*auth-k2f.2\ scripted-a)
    echo "GET /keys" > keys.txt
    report provider-failure "The quota is used up." 0.21 ', "reason": "quota"' ;;
*auth-k2f.2*)
    echo "Cache-Control: max-age=3600" >> keys.txt
    report success "Serves the public keys at /keys, cached for an hour." 0.34 ;;
*web-b3r*)
    case "$prompt" in *"Use a cookie"*) ;; *)
        report human-action-required "Should the token live in a cookie, or only in memory?" 0.12 ;;
    esac
    echo "Set-Cookie: token; HttpOnly" > token.txt
    report success "Keeps the token in an HttpOnly cookie." 0.27 ;;
*)
    echo "POST /login" > login.txt
    report success "Login now returns a signed token." 0.41 ;;
esac
"""


def build_config(script: str) -> dict[str, object]:
    """Return the demo's config. The trusted `script` needs no sandbox, so the demo also runs where there is none."""
    return {
        "relay": {"sandbox": "none"},
        "swarm": {"tmux": False, "min_free_gb": 0},
        "providers": {name: {"kind": "command", "argv": ["sh", script, name], "vendor": name} for name in _AGENT_NAMES},
        "contexts": {name: {"providers": list(_AGENT_NAMES)} for name in ("work", "personal")},
    }


def write_agent_script(path: str) -> None:
    """Create the agents' shell script at `path`."""
    with open(path, "x", encoding="utf-8") as file:
        file.write(_AGENT_SCRIPT)


def prepare_repository(directory: str, env: Mapping[str, str]) -> None:
    """Add a relay adapter to `directory`, and commit everything to a new git repository."""
    adapter = {
        "name": os.path.basename(directory),
        "version": 1,
        "repository": {"baseBranch": "main"},
        "beads": {},
        "guidance": {},
        "gates": {"routing": {}, "groups": {}},
        "controlPlane": {"protectedPaths": []},
        "providers": {"providerOrder": _AGENT_NAMES},
        "riskClasses": {"normal-code": {"reviewVendors": 1}},
        "humanOnlyActions": [],
    }
    adapter_directory = os.path.join(directory, ".agents", "agent-relay")
    os.makedirs(adapter_directory)
    with open(os.path.join(adapter_directory, "adapter.json"), "x", encoding="utf-8") as file:
        json.dump(adapter, file, indent=2)
    git = Git(directory, env, allow_drivers=True)
    for args in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        result = git.run(*args)
        if result.code:
            raise AbError(f"`git {args[0]}` failed in the demo: {result.complaint}", "Run `ab doctor`.")
