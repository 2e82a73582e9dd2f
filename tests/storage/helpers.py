"""Helpers for the storage tests."""

import json
import subprocess

LATER = "2026-02-01T00:00:00Z"
SQLITE = {"database": "beads.db", "jsonl_export": "issues.jsonl"}
DOLT = {"database": "dolt", "backend": "dolt"}


def write_beads_files(user, name, files):
    """Fill `~/NAME/.beads`. A list is written as JSONL, a dict as JSON, and None creates a directory."""
    directory = user.home / name / ".beads"
    directory.mkdir(parents=True, exist_ok=True)
    for file, content in files.items():
        path = directory / file
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            path.write_text("".join(json.dumps(row) + "\n" for row in content))
        elif isinstance(content, dict):
            path.write_text(json.dumps(content))
        elif content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def register_rigs(user, *names, trusted=True):
    rigs = "".join(f'{name} = {{ path = "~/{name}", trusted = {str(trusted).lower()} }}\n' for name in names)
    user.write_config(f"[contexts.work.rigs]\n{rigs}")


def create_rig(user, files):
    """Register `api` as the only rig, write these files, and return its `.beads` directory."""
    register_rigs(user, "api")
    return write_beads_files(user, "api", files)


def list_ids(user, *args):
    return sorted(record["id"] for record in user.json(*args or ("list", "--all"), "--limit", 0))


def get_rig_status(user, name="api"):
    return next(rig for rig in user.json("rig", "list") if rig["name"] == name)


def run_git(user, directory, *args):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    subprocess.run(["git", "-C", directory, *identity, *args], env=user.env, check=True, capture_output=True)


def commit_all(user, directory):
    run_git(user, directory, "init", "-q")
    run_git(user, directory, "add", "-A")
    run_git(user, directory, "commit", "-qm", "Save")
