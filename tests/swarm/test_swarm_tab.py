"""The Swarm tab, on real workers."""

from rich.cells import cell_len

from allbeads.testing import bead
from allbeads_swarm.workers.model import Worker
from allbeads_swarm.workers.registry import WorkerRegistry
from tests.relay.helpers import build_report_script
from tests.swarm.harness import EDIT_SCRIPT, WAIT_SCRIPT
from tests.views.dashboard_driver import run_dashboard_scenario
from tests.views.test_mail_tab import HOSTILE


def test_worker_logs_pause_kill_and_resume(swarm, user):
    app = swarm.create_project(
        bead("app-1"), coder=f"{WAIT_SCRIPT}; {EDIT_SCRIPT}; {build_report_script('success', usage={'usd': 2})}"
    )
    user.json("swarm", "budget", "--per-bead", 5)
    user.json("swarm", "budget", "--context", "work", "--per-day", 20)

    async def scenario(driver):
        await driver.wait_for_text("No worker is at work", "ab swarm patrol")
        user.json("swarm", "spawn", "app-1")
        user.json("lock", "acquire", "auth.py", "--as", "relay-app-1@app")
        await driver.wait_for_text("● running", "Locks  auth.py", "making the worktree")
        await driver.press_keys("l")
        await driver.wait_for_text("The log of app-1", "checkpoint started")
        await driver.press_keys("escape")
        await driver.click_text("p Pause")
        await driver.wait_for_notification("Paused app-1")
        await driver.wait_for_text("● paused")
        await driver.press_keys("K", "y")
        await driver.wait_for_notification("Killed app-1")
        await driver.wait_for_text("● killed")
        app.write_file(".resources/go", "")
        await driver.press_keys("u")
        await driver.wait_for_notification("Resumed app-1")
        await driver.wait_for_text("● delivered", "$2.00", "/$5", " of $20.00 per day")

    run_dashboard_scenario(user, scenario, tab="swarm")


def test_bulk_actions_follow_filter(swarm, user):
    user.add_rig("app", bead("app-1"), bead("app-2"))
    user.add_rig("blog", bead("blog-1"), context="home")
    with WorkerRegistry(user.host()) as registry:
        for key in (("work", "app", "app-1"), ("work", "app", "app-2"), ("home", "blog", "blog-1")):
            registry.transition_worker(registry.add_worker(Worker(*key, HOSTILE * 300)), "queued", HOSTILE * 300)

    def get_paused():
        with WorkerRegistry(user.host()) as registry:
            return registry.get_paused_contexts(), {name for name, state in swarm.states.items() if state == "paused"}

    async def scenario(driver):
        await driver.wait_for_text("[bold red]x[/]", "漢字")
        assert ({cell_len(line) for line in driver.lines}, "\x1b" in driver.text) == ({80}, False)
        await driver.type_text("/app-2")
        await driver.press_keys("enter", "P")
        assert get_paused() == (set(), {"app-2"})
        await driver.press_keys("escape")
        await driver.type_text("/@home")
        await driver.press_keys("enter", "P")
        assert get_paused() == ({"home"}, {"app-2", "blog-1"})
        await driver.press_keys("escape", "P")
        assert get_paused() == ({"home", "work"}, {"app-1", "app-2", "blog-1"})
        await driver.press_keys("U")
        assert get_paused() == (set(), set())

    async def confined_scenario(driver):
        await driver.wait_for_text("blog-1")
        assert ("app-1" in driver.text, "Pause" in driver.text) == (False, False)

    run_dashboard_scenario(user, scenario, tab="swarm")
    user.env["AB_CONTEXT"] = "home"
    run_dashboard_scenario(user, confined_scenario, tab="swarm")
