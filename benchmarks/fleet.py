"""Generated rigs: beads of about 1 kB, 60% of them closed, with epics and labels. 5% depend on another rig."""

import os
import random
import shutil
import string
import subprocess
import sys
from datetime import UTC, datetime, timedelta

from allbeads.testing import User

BEADS_PER_RIG = 2000
_STATUSES = ["closed"] * 12 + ["open"] * 7 + ["in_progress"]
_TYPES = ["task"] * 5 + ["bug"] * 2 + ["feature"] * 2 + ["chore"]


def make_bead_id(rig, number):
    """Return the id of the generated bead with index `number` in the rig with index `rig`."""
    return f"r{rig}-{number * 7919 % 65536:04x}"


class Fleet:
    """A user with `rig_count` generated JSONL rigs, named `r0`, `r1` and so on, in the context `work`."""

    def __init__(self, directory, rig_count, seed):
        self.user = User(directory)
        del self.user.env["AB_DEBUG"]
        self.rig_count = rig_count
        self._random = random.Random(seed)
        self.words = ["".join(self._random.choices(string.ascii_lowercase, k=3 + index % 7)) for index in range(20000)]
        self._corpus = self._random.choices(self.words, [1 / rank for rank in range(1, 20001)], k=500_000)
        for rig in range(rig_count):
            store = self.user.write_store(
                f"r{rig}", *(self._generate_bead(rig, index) for index in range(BEADS_PER_RIG))
            )
            store.with_name("metadata.json").write_text('{"database": "beads.db", "jsonl_export": "issues.jsonl"}')
            store.with_name("config.yaml").write_text("no-db: true\n")
        self.user.write_config(
            "[contexts.work.rigs]\n" + "".join(f'r{index}.path = "~/r{index}"\n' for index in range(rig_count))
        )

    def get_store_path(self, rig):
        """Return the JSONL file of the rig with index `rig`."""
        return self.user.home / f"r{rig}" / ".beads" / "issues.jsonl"

    def drop_index(self):
        """Delete the index, so that the next command starts cold."""
        shutil.rmtree(self.user.home / ".cache" / "allbeads" / "index", ignore_errors=True)

    def _generate_text(self, word_count):
        start = self._random.randrange(len(self._corpus) - word_count)
        return " ".join(self._corpus[start : start + word_count])

    def _generate_bead(self, rig, number):
        rng = self._random
        timestamp = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(3 * 10**7))).isoformat()
        timestamp = timestamp.replace("+00:00", "Z")
        edges = {}
        if number % 20 and rng.random() < 0.3:
            edges[make_bead_id(rig, number - number % 20)] = "parent-child"
        if number and rng.random() < 0.35:
            edges.setdefault(make_bead_id(rig, rng.randrange(max(0, number - 200), number)), "blocks")
        if number and rng.random() < 0.05:
            target_rig = (rig + rng.randrange(1, self.rig_count)) % self.rig_count if self.rig_count > 1 else 0
            edges[f"external:r{target_rig}:{make_bead_id(target_rig, rng.randrange(number))}"] = "blocks"
        bead = {
            "id": make_bead_id(rig, number),
            "title": self._generate_text(7).capitalize(),
            "description": self._generate_text(85),
            "status": rng.choice(_STATUSES),
            "priority": rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4]),
            "issue_type": rng.choice(_TYPES) if number % 20 else "epic",
            "owner": "someone@example.com",
            "created_at": timestamp,
            "created_by": "someone",
            "updated_at": timestamp,
        }
        if bead["status"] == "closed":
            bead |= {"closed_at": timestamp, "close_reason": "Done"}
        if bead["status"] == "in_progress":
            bead["assignee"] = f"agent-{rng.randrange(8)}"
        if labels := rng.sample(self.words[:30], rng.randrange(3)):
            bead["labels"] = labels
        if edges:
            edge_fields = {"created_at": timestamp, "created_by": "someone", "metadata": "{}"}
            bead["dependencies"] = [
                {"issue_id": bead["id"], "depends_on_id": target, "type": edge_type, **edge_fields}
                for target, edge_type in edges.items()
            ]
        return bead


class PeerStore:
    """A real bd store that is imported from the file `jsonl`, as a baseline."""

    def __init__(self, directory, jsonl):
        if not shutil.which("bd"):
            sys.exit("The benchmarks need bd and its database server. See docs/performance.md.")
        directory.mkdir()
        self.directory = directory
        database = f"bench_{os.urandom(4).hex()}"
        for argv in (
            ["git", "init"],
            ["bd", "init", "-q", "-p", "r0", "--database", database],
            ["bd", "import", jsonl],
        ):
            subprocess.run(argv, cwd=directory, check=True, capture_output=True)
        self.write_env = dict(os.environ)
        # Where a proxy fronts the database, WITH_BD_DIRECT_PORT bypasses it, so that it does not slow bd's reads.
        port = os.environ.get("WITH_BD_DIRECT_PORT")
        self.read_env = self.write_env | ({"BEADS_DOLT_SERVER_PORT": port} if port else {})
