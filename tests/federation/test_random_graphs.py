"""Tests of the incremental index against a reference model, while rigs are changed, deleted and recreated."""

import json
import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allbeads.testing import bead
from allbeads_federation.queries.algorithms import find_shortest_path, find_strong_components

RIGS = ("a", "b", "c")
BEADS_PER_RIG = 8
EDGE_TYPES = ("blocks", "blocks", "conditional-blocks", "parent-child", "parent-child", "waits-for", "related")


def generate_store(rng, rig):
    beads = []
    for number in rng.sample(range(BEADS_PER_RIG), rng.randint(1, BEADS_PER_RIG)):
        targets = {}
        for _ in range(rng.choice([0, 1, 1, 2])):
            other = rng.choice([rig, rig, *RIGS])
            name = f"{other}-{rng.randrange(BEADS_PER_RIG)}"
            targets[rng.choice([name, name, f"external:{other}:{name}"])] = rng.choice(EDGE_TYPES)
        record = bead(f"{rig}-{number}", *((kind, target) for target, kind in targets.items()))
        record["status"] = rng.choice(["open"] * 5 + ["closed", "closed", "in_progress", "pinned"])
        if rng.random() < 0.1:
            record["defer_until"] = "2999-01-01T00:00:00Z"
        for edge in record.get("dependencies", ()):
            edge["metadata"] = json.dumps({"gate": rng.choice(["any-children", "all-children"])})
        beads.append(record)
    return beads


class ReferenceModel:
    def __init__(self, stores):
        self.beads = {record["id"]: record for store in stores.values() for record in store}
        self.live = {name for name, record in self.beads.items() if record["status"] not in ("closed", "pinned")}
        self.blockers = {name: set(self._find_direct_blockers(name)) for name in self.live}
        self.blocked = {name for name in self.live if self.blockers[name]}
        while extra := {name for name in self.live if self.get_parents(name) & self.blocked} - self.blocked:
            self.blocked |= extra
        for name in self.blocked:
            self.blockers[name] |= self.get_parents(name) & self.blocked

    def list_edges(self, name):
        return [(edge, edge["depends_on_id"].rpartition(":")[2]) for edge in self.beads[name].get("dependencies", ())]

    def get_parents(self, name):
        return {
            target for edge, target in self.list_edges(name) if edge["type"] == "parent-child" and target in self.beads
        }

    def _find_direct_blockers(self, name):
        for edge, target in self.list_edges(name):
            if edge["type"] in ("parent-child", "related"):
                continue
            if target not in self.beads:
                if edge["depends_on_id"].startswith("external:"):
                    yield None
            elif edge["type"] != "waits-for":
                yield from {target} & self.live
            else:
                children = {child for child in self.beads if target in self.get_parents(child)}
                one_closed = any(self.beads[child]["status"] == "closed" for child in children)
                if not ("any" in edge["metadata"] and one_closed):
                    yield from children & self.live

    def get_ready_ids(self):
        return {
            name
            for name in self.live - self.blocked
            if self.beads[name]["status"] == "open"
            and not any("defer_until" in self.beads[bead_id] for bead_id in {name} | self.get_parents(name))
        }

    def get_transitive_blockers(self, name):
        blockers = set(self.blockers.get(name, ()))
        while extra := {blocker for bead_id in blockers for blocker in self.blockers.get(bead_id, ())} - blockers:
            blockers |= extra
        return blockers


@pytest.mark.parametrize("seed", range(10))
def test_incremental_index_blockers_reference_model(user, seed):
    rng = random.Random(seed)
    stores = {rig: generate_store(rng, rig) for rig in RIGS}
    for rig, beads in stores.items():
        user.write_store(rig, *beads)
    user.write_config("".join(f'contexts.work.rigs.{rig}.path = "~/{rig}"\n' for rig in RIGS))
    for _ in range(15):
        model = ReferenceModel(stores)
        blocked = {record["id"] for record in user.json("blocked", "--limit", "0")}
        ready = {record["id"]: record["unblocks"] for record in user.json("ready", "--sort", "impact", "--limit", "0")}
        assert blocked == model.blocked
        assert ready == {
            name: sum(name in model.get_transitive_blockers(other) for other in blocked)
            for name in model.get_ready_ids()
        }
        for name in sorted(blocked)[:2]:
            can_start = {node["id"] for node in user.json("why", name)["can_start"]}
            assert can_start == model.get_transitive_blockers(name) & ready.keys()

        rig = rng.choice(RIGS)
        if stores.pop(rig, None) and rng.random() < 0.2:
            shutil.rmtree(user.home / rig)
        else:
            stores[rig] = generate_store(rng, rig)
            user.write_store(rig, *stores[rig])


@given(st.dictionaries(st.integers(0, 9), st.lists(st.integers(0, 9), max_size=3)))
def test_strong_components_are_mutually_reachable(successors):
    def is_reachable(start, goal):
        return start == goal or find_shortest_path(lambda node: successors.get(node, ()), start, goal) is not None

    indexes = {
        node: index for index, nodes in enumerate(find_strong_components(successors, range(10))) for node in nodes
    }
    for first in range(10):
        for other in range(10):
            assert (indexes[first] == indexes[other]) is (is_reachable(first, other) and is_reachable(other, first))
            assert not is_reachable(first, other) or indexes[other] <= indexes[first]
