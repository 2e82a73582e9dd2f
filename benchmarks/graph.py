"""HTML export of 5,000 beads, compared with `bd graph --all --html`, and of the maximum of 20,000 beads."""

import json
import subprocess

from allbeads.testing import User
from benchmarks.fleet import Fleet, PeerStore
from benchmarks.measurement import measure_medians, measure_peak_megabytes, time_ab, time_command

BEAD_COUNT = 5000


def run_benchmark(directory, seed, report):
    fleet = Fleet(directory / "fleet", 10, seed)
    user = User(directory / "home")
    jsonl = user.write_store("r0", *_generate_open_beads(fleet))
    peer = PeerStore(directory / "peer", jsonl)
    user.write_config('[contexts.work.rigs]\nr0.path = "~/r0"\n')
    bd_user = User(directory / "on-bd")
    bd_user.env = peer.read_env | {"HOME": str(bd_user.home)}
    bd_user.env = {name: value for name, value in bd_user.env.items() if not name.startswith("XDG_")}
    bd_user.write_config(f'[contexts.work.rigs]\nr0.path = "{peer.directory}"\n')
    assert bd_user.json("graph", "--out", "page.html")["beads"] == BEAD_COUNT

    def time_cold_export(owner):
        subprocess.run(["rm", "-rf", owner.home / ".cache" / "allbeads" / "index"], check=True)
        return time_ab(owner, "graph", "--out", "page.html")

    timings = measure_medians(
        {
            "bd": lambda: time_command(["bd", "graph", "--all", "--html"], peer.read_env, peer.directory),
            "html": lambda: time_ab(bd_user, "graph", "--out", "page.html"),
            "cold": lambda: time_cold_export(bd_user),
            "jsonl": lambda: time_cold_export(user),
            **{
                extension: lambda extension=extension: time_ab(user, "graph", "--out", f"page.{extension}")
                for extension in ("dot", "mmd", "txt")
            },
        },
        rounds=3,
    )
    report.add_limit("A page of 5,000 open beads", timings["html"], 2000)
    report.add_ratio(
        "… beside `bd graph --all --html` on the same store", timings["html"], timings["bd"], max_ratio=0.5
    )
    report.add_ratio("… with no index yet", timings["cold"], timings["bd"], max_ratio=1)
    report.add_ratio("… from a JSONL store, with no index yet", timings["jsonl"], timings["bd"])
    for extension in ("dot", "mmd", "txt"):
        report.add_value(f"… as .{extension}", timings[extension])
    export_all = ("graph", "--all", "--out", "page.html")
    large_export_ms = measure_medians({"large": lambda: time_ab(fleet.user, *export_all)}, rounds=2)["large"]
    report.add_ratio("A page of 20,000 beads in 10 rigs, beside 5,000", large_export_ms, timings["html"])
    report.add_value("… its peak memory", measure_peak_megabytes(fleet.user, *export_all), "MB")


def _generate_open_beads(fleet):
    """Yield the fleet's first beads as a single store. All are open, because bd omits closed beads."""
    text = "".join(fleet.get_store_path(rig).read_text().replace(f'"r{rig}-', f'"r0-{rig}') for rig in range(3))
    for bead in map(json.loads, text.splitlines()[:BEAD_COUNT]):
        edges = [edge for edge in bead.get("dependencies", ()) if not edge["depends_on_id"].startswith("external:")]
        fields = {field: value for field, value in bead.items() if field not in ("closed_at", "close_reason")}
        yield fields | {"status": "open", "dependencies": edges}
