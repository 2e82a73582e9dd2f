"""Read commands on 50 rigs of 2,000 beads, compared with `bd ready` on one of those rigs."""

import json
import time

from allbeads.testing import User, bead
from benchmarks.fleet import Fleet, PeerStore, make_bead_id
from benchmarks.measurement import measure_medians, measure_peak_megabytes, time_ab, time_command


def run_benchmark(directory, seed, report):
    fleet = Fleet(directory / "fleet", 50, seed)
    peer = PeerStore(directory / "peer", fleet.get_store_path(0))
    user = fleet.user

    def time_bd_ready():
        return time_command(["bd", "ready", "--json", "-n", "50"], peer.read_env, peer.directory)

    blocked_uri = user.json("blocked", "-n", "1")[0]["uri"]
    commands_with_target = {
        "`list`": ["list"],
        "`list --all -l LABEL`": ["list", "--all", "-l", fleet.words[3]],
        "`blocked`": ["blocked"],
        "`show`": ["show", make_bead_id(25, 1000)],
        "`search`, a common word": ["search", fleet.words[12]],
        "`search`, a rare word": ["search", fleet.words[19000]],
        "`stats`": ["stats"],
        "`why`": ["why", blocked_uri],
    }
    other_commands = {
        "`ready --claimable`": ["ready", "--claimable"],
        "`ready --sort impact`": ["ready", "--sort", "impact"],
        "`dep tree`": ["dep", "tree", blocked_uri],
        "`dep cycles`": ["dep", "cycles"],
        "`rig list`": ["rig", "list"],
    }
    first_search_ms = time_ab(user, "search", "anything")
    cases = {
        name: lambda arguments=arguments: time_ab(user, *arguments)
        for name, arguments in (commands_with_target | other_commands).items()
    }
    timings = measure_medians({"bd": time_bd_ready, "ready": lambda: time_ab(user, "ready"), **cases}, rounds=21)
    report.add_ratio(
        "Warm `ready` on 50 rigs, beside `bd ready` on one rig", timings["ready"], timings["bd"], max_ratio=1
    )
    for name in cases:
        report.add_ratio(name, timings[name], timings["bd"], max_ratio=1.5 if name in commands_with_target else None)
    report.add_value("The first `search`, which indexes the text", first_search_ms)
    report.add_limit("Memory, warm", measure_peak_megabytes(user, "ready"), 60, "MB")

    changed = measure_medians(
        {"changed": lambda: _time_ready_after_change(fleet), "warm": lambda: time_ab(user, "ready")}, rounds=15
    )
    report.add_ratio("`ready` after one rig changed, beside warm", changed["changed"], changed["warm"], max_ratio=3)
    cold = measure_medians(
        {"cold": lambda: _time_cold_ready(fleet), "loads": lambda: _time_json_loads(fleet)}, rounds=7
    )
    report.add_ratio("Cold index, beside `json.loads` of its lines", cold["cold"], cold["loads"], max_ratio=1.5)
    fleet.drop_index()
    report.add_limit("Memory, cold", measure_peak_megabytes(user, "ready"), 300, "MB")

    small_fleet = Fleet(directory / "small", 1, seed)
    dolt_user = User(directory / "dolt")
    dolt_user.env |= {name: value for name, value in peer.write_env.items() if name.startswith("BEADS_")}
    dolt_user.json("rig", "add", peer.directory, "--context", "work")
    dolt_user.env["BEADS_DOLT_SERVER_PORT"] = peer.read_env.get("BEADS_DOLT_SERVER_PORT", "")
    single_rig = measure_medians(
        {
            "bd": time_bd_ready,
            "jsonl": lambda: time_ab(small_fleet.user, "ready"),
            "dolt": lambda: time_ab(dolt_user, "ready"),
        },
        rounds=15,
    )
    report.add_ratio("Warm `ready` on one JSONL rig, beside bd", single_rig["jsonl"], single_rig["bd"])
    report.add_ratio("Warm `ready` on bd's own server store, beside bd", single_rig["dolt"], single_rig["bd"])

    large_fleet = Fleet(directory / "large", 500, seed)
    cold = measure_medians(
        {"large": lambda: _time_cold_ready(large_fleet), "default": lambda: _time_cold_ready(fleet)}, rounds=3
    )
    warm = measure_medians(
        {"large": lambda: time_ab(large_fleet.user, "ready"), "default": lambda: time_ab(user, "ready")}, rounds=15
    )
    report.add_ratio("500 rigs warm, beside 50", warm["large"], warm["default"], max_ratio=2)
    report.add_ratio("500 rigs cold, beside 50", cold["large"], cold["default"], max_ratio=10)
    changed = measure_medians({"large": lambda: _time_ready_after_change(large_fleet)}, rounds=5)
    report.add_value("500 rigs, after one changed", changed["large"])
    large_fleet.drop_index()
    report.add_value("500 rigs, memory cold", measure_peak_megabytes(large_fleet.user, "ready"), "MB")


def _time_ready_after_change(fleet):
    with fleet.get_store_path(7).open("a") as store:
        store.write(json.dumps(bead(f"r7-n{time.time_ns()}")) + "\n")
    return time_ab(fleet.user, "ready")


def _time_cold_ready(fleet):
    fleet.drop_index()
    return time_ab(fleet.user, "ready")


def _time_json_loads(fleet):
    """Time reading and decoding every line of every store, excluding interpreter start-up."""
    started = time.perf_counter()
    for rig in range(fleet.rig_count):
        with fleet.get_store_path(rig).open("rb") as lines:
            for line in lines:
                json.loads(line)
    return (time.perf_counter() - started) * 1000
