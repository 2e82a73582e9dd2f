"""The note in a discovered bead's issue, which names the parent's pull request and the code owners."""

import os
import re

from allbeads.host import Host
from allbeads.model import Rig
from allbeads.records import BeadRecord
from allbeads.repository import get_git_common_directory
from allbeads_federation.api import get_bead
from allbeads_github.mentions import escape_mentions
from allbeads_github.pulls import codeowners
from allbeads_github.repositories import REPOSITORY_PATTERN, get_github_settings
from allbeads_relay.api import HardenedGit, RunState, get_label_values, read_run_state

_MAX_OWNERS = 10
_MAX_PATHS = 200


def build_origin_note(host: Host, rig: Rig, bead_id: str) -> str:
    """Return the note as Markdown whose mentions are meant to notify.

    It is empty unless `export_discovered` is set and the bead was discovered from another in its context.
    """
    settings = get_github_settings(host, rig.context)
    if not settings.get("export_discovered"):
        return ""
    bead = get_bead(host, bead_id, rig=rig.full_name)
    origins = [
        edge
        for edge in bead["dependencies"]
        if edge["type"] == "discovered-from" and edge.get("context") == rig.context
    ]
    if not origins:
        return ""
    parent = get_bead(host, origins[0]["id"], rig=f"{rig.context}/{origins[0]['rig']}")
    parent_run = read_run_state(parent)
    note = f"Found while working on {escape_mentions(parent['id'])}"
    pull_url_pattern = rf"{re.escape(settings['url'])}/{REPOSITORY_PATTERN}/pull/[0-9]+"
    if parent_run and re.fullmatch(pull_url_pattern, parent_run.delivery or ""):
        note += f", in {parent_run.delivery}"
    note += "."
    if os.path.isdir(get_git_common_directory(rig.path)):
        run_in_rig = parent_run if origins[0]["rig"] == rig.name else None
        if owners := _find_owners(HardenedGit(host, rig), bead, run_in_rig):
            note += f"\n\nOwners: {' '.join(owners)}"
    return note


def _find_owners(git: HardenedGit, bead: BeadRecord, parent_run: RunState | None) -> list[str]:
    """Return the owners of the paths that `bead` names, or else of the parent's change, or else of the root."""
    # Read the base branch, because a worker can edit the CODEOWNERS on its own branch.
    base = git.resolve_base_tip(parent_run.base_branch, fetch=False) if parent_run else "HEAD"
    content = _read_codeowners(git, base)
    if not content or len(content) > codeowners.MAX_BYTES:
        return []
    paths = _find_mentioned_paths(git, base, bead)
    if not paths and parent_run and parent_run.head:
        paths = _list_paths(git, "diff-tree", parent_run.base_commit, parent_run.head)
    rules = codeowners.parse_codeowners(content.decode("utf-8-sig", "replace"))
    owners = codeowners.find_code_owners(rules, paths[:_MAX_PATHS] or [""])
    return [owner for owner in owners if owner.startswith("@")][:_MAX_OWNERS]


def _read_codeowners(git: HardenedGit, revision: str) -> bytes:
    for path in codeowners.SEARCH_PATHS:
        result = git.run("cat-file", "blob", f"{revision}:{path}")
        if result.code == 0:
            return result.out
    return b""


def _find_mentioned_paths(git: HardenedGit, revision: str, bead: BeadRecord) -> list[str]:
    """Return the files that `bead` names or, if there are none, the files in the directories that it names."""
    owned_paths = get_label_values(bead, "owns")
    text = " ".join([bead["title"], bead.get("description") or "", *owned_paths])
    tokens = {token.removeprefix("./").rstrip(".") for token in re.findall(r"[\w./@+-]+", text)}
    files = _list_paths(git, "ls-tree", revision)
    if mentioned_files := [path for path in files if path in tokens]:
        return mentioned_files
    directories = {token for token in tokens if "/" in token}.union(owned_paths)
    prefixes = tuple(f"{directory.rstrip('/')}/" for directory in directories)
    return [path for path in files if path.startswith(prefixes)]


def _list_paths(git: HardenedGit, command: str, *revisions: str) -> list[str]:
    output = git.run(command, "-r", "--name-only", "-z", *revisions).out
    return [path for path in os.fsdecode(output).split("\0") if path]
