"""The demo's data: five small repositories in two contexts, with dependencies between them."""

import json
import os
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from allbeads.model import PARENT_CHILD
from allbeads.records import BeadRecord


class DemoBead(NamedTuple):
    """The compact definition of a bead. `parent` defaults to the part of `id` before its last dot."""

    id: str
    title: str
    priority: int = 2
    type: str = "task"
    status: str = "open"
    blockers: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    parent: str = ""


DEMO_RIGS = frozendict(
    {
        ("work", "auth"): [
            DemoBead("auth-k2f", "Move sessions to signed tokens", 1, "epic", "in_progress"),
            DemoBead("auth-k2f.1", "Choose a signing algorithm", 1, status="closed"),
            DemoBead("auth-k2f.2", "Publish the public keys", 2, "feature"),
            DemoBead("auth-k2f.3", "Issue tokens at login", 1, "feature", blockers=("auth-k2f.1", "auth-k2f.2")),
            DemoBead("auth-9xd", "Rate-limit password resets", 2, "bug", "closed", labels=("provides:rate-limits",)),
        ],
        ("work", "api"): [
            DemoBead("api-7hq", "Verify tokens in the gateway", 1, "feature", blockers=("external:auth:auth-k2f.3",)),
            DemoBead("api-c41", "Orders time out above 500 items", 0, "bug"),
            DemoBead("api-m0z", "Open the reset endpoint to partners", 3, blockers=("external:auth:rate-limits",)),
            DemoBead("api-t8w", "Drop the session table", 3, "chore", blockers=("api-7hq", "external:web:web-5ne")),
        ],
        ("work", "web"): [
            DemoBead(
                "web-5ne", "Sign in with the new tokens", 1, "feature", blockers=("external:api:api-7hq", "web-b3r")
            ),
            DemoBead("web-h8d", "Harden the browser session", 2, "epic", "in_progress"),
            DemoBead("web-b3r", "Keep tokens out of local storage", 2, parent="web-h8d"),
            DemoBead("web-q6a", "Checkout button overlaps the footer", 1, "bug", "in_progress"),
        ],
        ("personal", "blog"): [
            DemoBead("blog-1v4", "Write up the greenhouse sensors", 3, blockers=("external:greenhouse:gh-e77",)),
            DemoBead("blog-u2p", "The feed repeats old posts", 2, "bug"),
        ],
        ("personal", "greenhouse"): [DemoBead("gh-e77", "Log soil moisture every hour", 3, "feature")],
    }
)
"""The beads of each rig, by context and rig name."""


def write_repository(directory: str, beads: list[DemoBead]) -> None:
    """Create a JSONL store with `beads` in `directory`."""
    os.makedirs(os.path.join(directory, ".beads"))
    with open(os.path.join(directory, ".beads", "issues.jsonl"), "x", encoding="utf-8") as file:
        file.writelines(json.dumps(_build_record(bead, age)) + "\n" for age, bead in enumerate(reversed(beads), 1))


def _build_record(bead: DemoBead, age_in_days: int) -> BeadRecord:
    timestamp = (datetime.now(UTC) - timedelta(days=age_in_days)).strftime("%Y-%m-%dT%H:%M:%SZ")
    edges = [("blocks", target) for target in bead.blockers]
    if parent := bead.parent or bead.id.rpartition(".")[0]:
        edges.append((PARENT_CHILD, parent))
    record: BeadRecord = {
        "id": bead.id,
        "title": bead.title,
        "status": bead.status,
        "priority": bead.priority,
        "issue_type": bead.type,
        "created_at": timestamp,
        "updated_at": timestamp,
        "labels": list(bead.labels),
        "dependencies": [
            {"issue_id": bead.id, "depends_on_id": target, "type": kind, "created_at": timestamp}
            for kind, target in edges
        ],
    }
    if bead.status == "closed":
        record["closed_at"] = timestamp
    return record
