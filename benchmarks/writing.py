"""Writes to one of 50 JSONL rigs of 2,000 beads, compared with `bd create` in a store of the same size."""

import subprocess

from benchmarks.fleet import Fleet, PeerStore
from benchmarks.measurement import measure_medians, time_ab, time_command


def run_benchmark(directory, seed, report):
    fleet = Fleet(directory / "fleet", 50, seed)
    peer = PeerStore(directory / "peer", fleet.get_store_path(0))
    user = fleet.user
    subprocess.run(["git", "config", "--global", "user.name", "Someone"], env=user.env, check=True)
    ready_beads = user.json("ready", "--rig", "r7", "--claimable", "--limit", "0")
    unused_uris = iter(bead["uri"] for bead in ready_beads if bead["issue_type"] != "epic")
    cases_with_target = {
        "`create`": lambda: time_ab(user, "create", "A new bead", "-d", "Its text", "--rig", "r7"),
        "`update`": lambda: time_ab(user, "update", next(unused_uris), "--title", "Another title"),
        "`close`": lambda: time_ab(user, "close", next(unused_uris)),
    }
    other_cases = {
        "`update --claim`": lambda: time_ab(user, "update", next(unused_uris), "--claim"),
        "`comments add`": lambda: time_ab(user, "comments", "add", next(unused_uris), "A comment"),
        "`dep add`, to another rig": lambda: time_ab(user, "dep", "add", next(unused_uris), "external:r8:something"),
        "`ready --claim`": lambda: time_ab(user, "ready", "--claim", "--rig", "r9"),
    }
    timings = measure_medians(
        {
            "bd": lambda: time_command(
                ["bd", "create", "A new bead", "-d", "Its text", "--json"], peer.write_env, peer.directory
            ),
            **other_cases,
            **cases_with_target,
            "next": lambda: time_ab(user, "ready"),
            "warm": lambda: time_ab(user, "ready"),
        },
        rounds=21,
    )
    for name in cases_with_target | other_cases:
        report.add_ratio(
            f"{name}, beside `bd create`",
            timings[name],
            timings["bd"],
            max_ratio=1.5 if name in cases_with_target else None,
        )
    report.add_ratio("The next `ready`, beside warm", timings["next"], timings["warm"], max_ratio=1.5)

    store = fleet.get_store_path(7)
    store.write_bytes(b"".join(fleet.get_store_path(rig).read_bytes() for rig in range(10, 20)))
    large = measure_medians({"create": cases_with_target["`create`"]}, rounds=5)
    report.add_ratio("`create` in a store of 20,000, beside 2,000", large["create"], timings["`create`"])
