"""The Brief tab, on real runs and requests."""

from rich.cells import cell_len

from allbeads.testing import bead
from allbeads_swarm.workers.model import Worker
from allbeads_swarm.workers.registry import WorkerRegistry
from tests.relay.helpers import SUCCESS_SCRIPT, build_report_script
from tests.swarm.test_brief import QUESTION_SCRIPT
from tests.views.dashboard_driver import run_dashboard_scenario
from tests.views.test_mail_tab import HOSTILE, read_inbox, send_to_human


def test_worker_decisions_from_question_to_merge(swarm, user):
    app = swarm.create_project(bead("app-1"), bead("app-2", "app-1"), coder=QUESTION_SCRIPT)
    app.set_gates(tests=[{"name": "looks", "humanOnly": True, "reason": "By eye"}])

    async def scenario(driver):
        await driver.wait_for_text("Nothing needs a decision")
        user.json("swarm", "spawn", "app-1")
        for kind in ("Question", "Gate", "Merge"):
            await driver.wait_for_text(f"{kind:11}@work")
            await driver.wait_until(lambda: swarm.states["app-1"] in ("waiting", "delivered"))
            await driver.press_keys("g")
            if kind == "Question":
                await driver.wait_for_text("Which colour?", "frees 1 bead in 1 rig")
                await driver.press_keys("e")
                await driver.type_text("Blue")
                await driver.press_keys("ctrl+s")
                await driver.wait_for_notification("Answered")
            elif kind == "Gate":
                await driver.click_text("a Approve")
                await driver.wait_for_notification("Approved")
        await driver.wait_for_text("1 file(s) +1 -0", "app-1.txt")
        before = app.run_git("rev-parse", "main")
        await driver.press_keys("enter", "escape", "M", "enter")
        assert app.run_git("rev-parse", "main") == before
        await driver.press_keys("M", "y")
        await driver.wait_for_notification("Merged")
        await driver.wait_for_text("Nothing needs a decision", "That item has gone")
        await driver.press_keys("j")
        await driver.wait_for_text("Landed app-1")
        await driver.press_keys("s")
        await driver.wait_for_text("0 landed")

    run_dashboard_scenario(user, scenario, tab="brief")
    assert ((app.path / "app-1.txt").read_text(), app.bead["status"]) == ("1\n", "closed")


def test_stale_plan_decision_rejected_and_manual_run_resumes(swarm, user):
    app = swarm.create_project(bead("app-1", labels=["risk:money-path"]))
    app.set_provider("first", planner=SUCCESS_SCRIPT, coder=f"echo bad > AGENTS.md; {SUCCESS_SCRIPT}")
    app.run_relay("plan", expected_exit_code=10)

    def has_new_decision(item, previous_runs):
        return isinstance(item, dict) and item["runs"] != previous_runs

    async def scenario(driver):
        displayed_runs = driver.app.pane.selected_item["runs"]
        await driver.press_keys("c")
        await driver.type_text("Shorter")
        app.run_relay("revise", "Longer", expected_exit_code=10)
        await driver.press_keys("ctrl+s")
        await driver.wait_for_text("has changed since this was shown", "Shorter")
        assert app.count_turns("planner", "first") == 2
        await driver.press_keys("escape")
        await driver.wait_until(lambda: has_new_decision(driver.app.pane.items[0], displayed_runs))
        await driver.press_keys("g", "a")
        await driver.wait_for_notification("Approved")
        await driver.wait_for_text("Correction @work")
        app.set_provider("first", coder=build_report_script("human-action-required", "Still stuck"))
        await driver.press_keys("g", "u")
        await driver.wait_for_text("Question   @work")

    run_dashboard_scenario(user, scenario, tab="brief")


def test_request_scope_and_budget_actions(swarm, user):
    unapproved = [bead(name, labels=["needs-approval"], title=f"{name} {HOSTILE * 20}") for name in ("app-2", "app-3")]
    user.add_rig("app", bead("app-1"), *unapproved)
    user.json("lock", "acquire", "a.py", "--as", "ann@app")
    user.run("lock", "acquire", "a.py", "--as", "bob@app", "--steal")
    send_to_human(user, "ann@app", "May I?", HOSTILE * 300, "request")
    user.json("swarm", "budget", "app-1", "--per-bead", 0)
    with WorkerRegistry(user.host()) as registry:
        registry.transition_worker(registry.add_worker(Worker("work", "app", "app-1", "A title")), "over-budget")

    async def scenario(driver):
        await driver.wait_for_text("5 decisions for you", "[bold red]x[/]")
        await driver.press_keys("b")
        await driver.wait_for_text("--per-bead=1")
        await driver.press_keys("y")
        await driver.wait_for_notification("Raised")
        await driver.click_text("app-2 [bold")
        assert ({cell_len(line) for line in driver.lines}, "\x1b" in driver.text) == ({80}, False)
        await driver.press_keys("a", "a")  # The second key must not apply to the next decision.
        await driver.wait_for_notification("Approved: app-2")
        await driver.wait_for_text("3 decisions")
        await driver.click_text("app-3 [bold")
        await driver.press_keys("d", "enter")
        await driver.wait_for_notification("Denied: app-3")
        await driver.type_text("/@bob")
        await driver.press_keys("enter", "a")
        await driver.wait_for_notification("You now hold a.py")
        await driver.press_keys("escape", "g", "d", "enter")
        await driver.wait_for_text("Nothing needs a decision")

    run_dashboard_scenario(user, scenario, tab="brief")
    assert (user.json("show", "app-2").get("labels", []), user.json("show", "app-3")["status"]) == ([], "closed")
    assert read_inbox(user, "ann@app")[0][0] == "Denied: May I?"
    assert [row["value"] for row in user.json("swarm", "budget")["limits"] if row["bead"]] == [1]


def test_exhausted_patrol_renewed(swarm, user):
    user.add_rig("app", bead("app-1"))
    with WorkerRegistry(user.host()) as registry:
        registry.transition_worker(
            registry.add_worker(Worker("work", "app", "app-1", "A")),
            "over-budget",
            "The patrol's $1 is reached. ",
        )

    async def scenario(driver):
        await driver.press_keys("n", "y")
        await driver.wait_for_notification("A new patrol")
        await driver.wait_until(has_patrol)

    def has_patrol():
        with WorkerRegistry(user.host()) as registry:
            return [record["flags"] for record in registry.get_patrol_records().values()] == [{"context": "work"}]

    run_dashboard_scenario(user, scenario, tab="brief")
