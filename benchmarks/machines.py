"""Three patrols share 100 beads on one Redis server, through a kill, a suspension and a server restart.

The scenario raises if an invariant is violated.
"""

import time

from tests.redis.cluster import Cluster, run_failover_scenario
from tests.redis.server import RedisServer


def run_benchmark(directory, seed, report):
    with RedisServer(directory / "server") as server, Cluster(directory, server) as cluster:
        started = time.monotonic()
        delivered = run_failover_scenario(cluster, bead_count=100, timeout=1800)
        report.add_value("100 beads, each landed once", time.monotonic() - started, "s")
        for name, bead_count in delivered.items():
            report.add_value(f"Delivered by the {name} machine", bead_count, "beads")
