"""Discovery of the `.beads` directory that a repository uses, following redirects and git worktrees."""

import os

from allbeads.errors import StoreError
from allbeads.files import read_text
from allbeads.model import Rig
from allbeads.repository import get_main_checkout
from allbeads_storage.beads_directory import BeadsDirectory

TRUST_HINT = "If you trust the repository, run `ab rig trust` with its rig's name."


def find_beads_directory(rig: Rig) -> BeadsDirectory | None:
    """Return the rig's `.beads` directory, or None. Raise StoreError if an untrusted rig points outside itself."""
    local_path = os.path.join(rig.path, ".beads")
    path = local_path
    discovery_paths: list[str] = []
    main_checkout = get_main_checkout(rig.path)
    main_path = os.path.join(main_checkout, ".beads")
    if main_checkout != rig.path and os.path.isdir(main_path) and not _has_independent_store(local_path):
        discovery_paths += [local_path, os.path.join(rig.path, ".git")]
        path = main_path
    if not os.path.isdir(path):
        return None
    redirect_path = os.path.join(path, "redirect")
    if target := _read_redirect(redirect_path):
        discovery_paths += [path, redirect_path]
        path = target
    directory = BeadsDirectory(path, discovery_paths)
    if rig.trust == "untrusted":
        repository_prefix = os.path.realpath(rig.path) + os.sep
        if not os.path.realpath(directory.jsonl_path).startswith(repository_prefix):
            raise StoreError(f"{local_path} leads out of its repository, which is not trusted.", TRUST_HINT)
    return directory


def _has_independent_store(path: str) -> bool:
    """Return whether a worktree's `.beads` has a database or a redirect, and not just the files that git tracks."""
    names = os.listdir(path) if os.path.isdir(path) else []
    return any(name in ("redirect", "dolt", "embeddeddolt") or name.endswith(".db") for name in names)


def _read_redirect(redirect_path: str) -> str | None:
    if not os.path.exists(redirect_path):
        return None
    lines = [line.strip() for line in read_text(redirect_path).splitlines()]
    entries = [line for line in lines if line and not line.startswith("#")]
    if not entries:
        return None
    project_directory = os.path.dirname(os.path.dirname(redirect_path))
    target = os.path.normpath(os.path.join(project_directory, entries[0]))
    if not os.path.isdir(target):
        message = f"{redirect_path} names {target}, which is not a directory."
        raise StoreError(message, "Correct the redirect, or delete it.")
    nested_path = os.path.join(target, ".beads")
    return nested_path if os.path.basename(target) != ".beads" and os.path.isdir(nested_path) else target
