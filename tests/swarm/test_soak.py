from tests.swarm.soak import CALL, SoakScenario


def test_soak_with_kills_hangs_and_quota_errors(swarm):
    soak = SoakScenario(swarm, bead_count=12, rig_count=3, worker_count=4, seed=3, turn_timeout=4)
    soak.run_scenario(budget_usd=3 * CALL, timeout=120, kill_interval=2)
    assert 3 * CALL - 1e-9 <= soak.spent_usd <= (3 + 4) * CALL
    soak.run_scenario(budget_usd=100, timeout=240, kill_interval=2)
    assert soak.verify_results()["landed"] >= 9
    assert soak.kills.keys() == {"patrol", "worker"}
