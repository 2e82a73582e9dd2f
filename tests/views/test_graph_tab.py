"""Tests of the Graph tab."""

import pytest
from rich.cells import cell_len
from textual.events import MouseMove

from allbeads.testing import bead
from allbeads_views.dashboard.graph import pane
from allbeads_views.formats.canvas import Canvas
from tests.views.dashboard_driver import run_dashboard_scenario


@pytest.fixture
def fleet_user(user):
    user.add_rig(
        "api",
        bead("a-1"),
        bead("a-2", "a-1", "a-old"),
        bead("a-old", status="closed"),
        bead("a-odd", title="[red]<b>\x1b[2J漢字🎉" * 900),
    )
    user.add_rig("web", bead("w-1", "external:api:a-2"), bead("w-x", "w-y"), bead("w-y", "w-x"))
    user.add_rig("blog", bead("b-1"), context="personal")
    user.json("dep", "add", "b-1", "a-1")
    return user


async def wait_for_selection(driver, bead_id):
    await driver.wait_for_text(f"┏ {bead_id} ")


def test_keyboard_navigation_and_modes(fleet_user):
    async def run_steps(driver):
        await driver.wait_for_text("Cycle: w-x and w-y wait for each other.", "7 beads", "1 closed folded away")
        await wait_for_selection(driver, "w-x")
        for key, expected in [("j", "w-y"), ("G", "a-odd"), ("g", "w-x"), ("j", "w-y"), ("j", "a-1"), ("l", "b-1")]:
            await driver.press_keys(key)
            await wait_for_selection(driver, expected)
            assert {cell_len(line) for line in driver.lines} == {80}
        await driver.press_keys("h", "enter")
        await driver.wait_for_text("Depends on nothing", "Needed by", "bead://blog/b-1")
        await driver.press_keys("j", "enter")
        await wait_for_selection(driver, "a-2")
        await driver.wait_for_text("a-old  closed")
        await driver.press_keys("escape")
        await driver.wait_for_text_removal("Needed by")
        await driver.press_keys("l")
        await wait_for_selection(driver, "w-1")
        await driver.press_keys("n")
        await wait_for_selection(driver, "w-x")
        for key, expected in [("c", "8 beads"), ("c", "7 beads"), ("b", "6 beads"), ("x", "2 beads"), ("f", "4 beads")]:
            await driver.press_keys(key)
            await driver.wait_for_text(expected)
        await driver.press_keys("a", "G")
        await driver.wait_for_text("[red]<b>�[2J漢字🎉")
        await driver.press_keys("o")
        await driver.wait_until(lambda: type(driver.app.pane).__name__ == "KanbanPane")
        await driver.wait_for_text("a-odd")

    run_dashboard_scenario(fleet_user, run_steps, tab="graph")


def test_mouse_filter_and_live_updates(fleet_user):
    async def run_steps(driver):
        await driver.wait_for_text("7 beads")
        await driver.click_text("Title of a-1", times=2)
        await wait_for_selection(driver, "a-1")
        await driver.wait_for_text("Needed by")
        await driver.press_keys("escape")
        await driver.click_text("Cycle:")
        await wait_for_selection(driver, "w-x")
        await driver.click_text("Cross-context")
        await driver.wait_for_text("2 beads")
        await driver.click_text("All")
        await driver.click_text("Closed too")
        await driver.wait_for_text("8 beads")
        await driver.press_keys("slash")
        await driver.type_text("@web")
        await driver.wait_for_text("3 beads")
        await driver.type_text(" /zzz")
        await driver.wait_for_text("No bead here matches")
        await driver.press_keys("escape")
        await driver.wait_for_text("8 beads")
        await driver.press_keys("G")
        await wait_for_selection(driver, "a-odd")
        fleet_user.json("create", "Brand new", "--rig", "api", "-p", "0")
        await driver.wait_for_text("9 beads")
        await wait_for_selection(driver, "a-odd")

    run_dashboard_scenario(fleet_user, run_steps, tab="graph")


def test_large_graph_is_limited_and_renders_only_visible_rows(user, monkeypatch):
    user.add_rig("api", *(bead(f"a-{n}", f"a-{n - 1}") if n % 8 else bead(f"a-{n}") for n in range(400)))
    monkeypatch.setattr(pane, "MAX_BEADS", 200)
    rows, render_row = set(), Canvas.render_row
    monkeypatch.setattr(Canvas, "render_row", lambda canvas, y, *window: rows.add(y) or render_row(canvas, y, *window))

    async def run_steps(driver):
        await driver.wait_for_text("200 beads", "200 less urgent left out", "Title of a-1")
        assert 0 < len(rows) < 24
        viewport = driver.app.query_one("GraphViewport")
        await driver.pilot.mouse_down(offset=(60, 15))
        viewport.post_message(MouseMove(viewport, 20, 8, -40, -5, 1, False, False, False, 20, 10))
        await driver.wait_until(lambda: viewport.scroll_offset == (40, 5))

    run_dashboard_scenario(user, run_steps, tab="graph")


def test_confined_graph_hides_other_contexts(fleet_user):
    fleet_user.env["AB_CONTEXT"] = "personal"

    async def run_steps(driver):
        await driver.wait_for_text("another context", "Title of b-1")
        await driver.press_keys("l", "enter")
        await driver.wait_for_text("Depends on")
        assert not any(word in driver.text for word in ("a-1", "api", "work"))

    run_dashboard_scenario(fleet_user, run_steps, tab="graph")
