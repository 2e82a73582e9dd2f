import json
import subprocess

from allbeads_storage.merging.stores import merge


def format_time(minute):
    return f"2026-01-01T10:{minute:02}:00Z"


def encode_jsonl(*lines):
    return b"".join((line if isinstance(line, bytes) else json.dumps(line).encode()) + b"\n" for line in lines)


def parse_beads(data):
    records = [json.loads(line) for line in data.splitlines() if line.startswith(b'{"id"')]
    assert len({record["id"] for record in records}) == len(records)
    return {record["id"]: record for record in records}


def merge_symmetrically(base, ours, theirs):
    """Merge in both directions, assert that the results are equal, and return the beads by id."""
    forward, backward = (
        merge(encode_jsonl(*base), encode_jsonl(*a), encode_jsonl(*b)).data for a, b in ((ours, theirs), (theirs, ours))
    )
    assert sorted(forward.splitlines()) == sorted(backward.splitlines())
    return parse_beads(forward)


def get_comment_texts(bead):
    return [comment["text"] for comment in bead.get("comments", ())]


def get_edge_targets(bead):
    return {edge["depends_on_id"] for edge in bead.get("dependencies", ())}


def make_comment(text, minute=1, **fields):
    return {"author": "ann", "text": text, "created_at": format_time(minute), **fields}


class Repository:
    """A git repository with a JSONL store, on the branch `main`, and a branch `side` at the same commit."""

    def __init__(self, user, name, *lines, within=""):
        self.user = user
        self.path = user.home / name
        self.file = user.write_store(f"{name}/{within}")
        self.git("init", "-qb", "main")
        self.git("config", "user.name", "Ann")
        self.git("config", "user.email", "ann@example.com")
        self.commit(*lines)
        self.git("branch", "side")

    def git(self, *args, check=True):
        process = subprocess.run(
            ["git", *args], cwd=self.path, env=self.user.env, capture_output=True, text=True, check=False
        )
        assert not (check and process.returncode), process.stdout + process.stderr
        return process

    def commit(self, *lines, on=None):
        if on:
            self.git("switch", "-q", on)
        self.file.write_bytes(encode_jsonl(*lines))
        self.git("add", "-A")
        self.git("commit", "-qm", "Change beads")

    @property
    def beads(self):
        return parse_beads(self.file.read_bytes())
