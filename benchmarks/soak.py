"""30 scripted workers process 200 beads in 10 rigs, with kills, hangs and quota errors.

The scenario raises if an invariant is violated.
"""

import time

from allbeads.testing import User
from tests.swarm.harness import SwarmHarness
from tests.swarm.soak import CALL, SoakScenario

WORKER_COUNT = 30
FIRST_BUDGET_USD = 50 * CALL


def run_benchmark(directory, seed, report):
    swarm = SwarmHarness(User(directory))
    try:
        soak = SoakScenario(swarm, bead_count=200, rig_count=10, worker_count=WORKER_COUNT, seed=seed, turn_timeout=30)
        started = time.monotonic()
        soak.run_scenario(budget_usd=FIRST_BUDGET_USD, timeout=900, kill_interval=4)
        report.add_limit(
            "Model calls past a limit", round((soak.spent_usd - FIRST_BUDGET_USD) / CALL), WORKER_COUNT, "calls"
        )
        soak.run_scenario(budget_usd=100, timeout=1800, kill_interval=4)
        report.add_value("Total duration", time.monotonic() - started, "s")
        for process_kind, count in soak.kills.items():
            report.add_value(f"Kills of a {process_kind}", count, "kills")
        for state, count in soak.verify_results().items():
            report.add_value(state.capitalize(), count, "beads")
    finally:
        swarm.stop_processes()
