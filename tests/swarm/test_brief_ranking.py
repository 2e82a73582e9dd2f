"""Counts of the beads that a decision unblocks."""

import random

import pytest

from allbeads.testing import bead
from allbeads_federation.graph import ask
from allbeads_federation.queries.impact import count_blocked_dependents, count_blocked_dependents_by_rig


@pytest.mark.parametrize("seed", range(6))
def test_counts_by_rig_match_whole_graph_counts(user, seed):
    rng, names = random.Random(seed), [(rig, f"{rig}-{number}") for rig in "abc" for number in range(25)]
    for rig in "abc":
        beads = []
        for name in (bead_id for bead_rig, bead_id in names if bead_rig == rig):
            kinds = ["blocks", "blocks", "parent-child", "waits-for", "related"]
            targets = [target for target in rng.sample(names, rng.randrange(3)) if target[1] != name]
            edges = [
                (rng.choice(kinds), target_id if target_rig == rig else f"external:{target_rig}:{target_id}")
                for target_rig, target_id in targets
            ]
            beads.append(bead(name, *edges, status=rng.choice(["open"] * 5 + ["closed"])))
        user.add_rig(rig, *beads)

    def compare_counts(graph):
        keys = graph.db.fetch_column("SELECT key FROM beads WHERE live")
        expected = [count_blocked_dependents(graph, [key]).get(key, 0) for key in keys]
        assert any(expected)
        assert [
            counts.total() for counts in count_blocked_dependents_by_rig(graph, [[key] for key in keys])
        ] == expected
        assert [count_blocked_dependents_by_rig(graph, [[key]])[0].total() for key in keys] == expected

    ask(user.host(), compare_counts)


def test_group_counts_shared_dependent_once_and_excludes_members(user):
    user.add_rig("a", bead("a-1"), bead("a-2", "a-1"), bead("a-3", "a-1", "a-2"))
    user.add_rig("b", bead("b-1", "external:a:a-3"))
    (counts,) = ask(
        user.host(),
        lambda graph: count_blocked_dependents_by_rig(graph, [[graph.resolve_ref("a-1"), graph.resolve_ref("a-2")]]),
    )
    assert {rig.name: count for rig, count in counts.items()} == {"a": 1, "b": 1}
