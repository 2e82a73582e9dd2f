"""Tests of the Kanban tab."""

import json

from rich.cells import cell_len

from allbeads.testing import bead
from tests.relay.helpers import RelayHarness
from tests.views.dashboard_driver import run_dashboard_scenario

HOSTILE_TEXT = "[bold red]x[/] <b>y</b> \x1b]0;z\x07\x1b[2J 認証 👩‍💻 \u202e"


def find_column_index(driver, text):
    return driver.find_text(text)[0] // 20


def test_cards_show_badges_and_follow_external_changes(user):
    user.add_rig("api", bead("a-1"), bead("a-2", "a-1"), bead("a-3", status="in_progress", assignee="smith"))
    user.add_rig("blog", *(bead(f"b-{n}", priority=3) for n in range(10, 40)), context="personal")

    async def run_steps(driver):
        await driver.wait_for_text("Backlog 31", "@work", "@personal", "@smith", "⊘ a-1", "2 rigs live")
        user.json("lock", "acquire", "src/auth.rs", "--as", "smith@api")
        user.json("close", "a-1", "--reason", "Shipped")
        await driver.wait_for_text("🔒@smith auth.rs", "✓ Shipped", "Blocked 0")
        assert driver.find_text("▌")[0] // 20 == find_column_index(driver, "P2 a-1") == 3
        await driver.press_keys("h", "h", "G")
        await driver.wait_for_text("▌P3 b-39")
        await driver.press_keys("pageup", "k")
        await driver.wait_for_text("▌P3 b-34")
        for size in ((9, 3), (80, 24)):
            await driver.pilot.resize_terminal(*size)
            await driver.press_keys("k")
        await driver.wait_for_text("▌P3 b-32")

    run_dashboard_scenario(user, run_steps)


def test_create_edit_claim_move_comment_and_close(user):
    user.add_rig("api")

    def get_stored_bead():
        [record] = user.json("list", "--all")
        return user.json("show", record["id"])

    async def run_steps(driver):
        await driver.wait_for_text("Press n to create one")
        await driver.press_keys("x", "n", "enter")
        await driver.wait_for_text("Title is required")
        await driver.type_text("Fix login")
        await driver.press_keys("tab", "tab", "enter", "up", "enter", "tab", "tab")
        await driver.type_text("auth, ui")
        await driver.press_keys("ctrl+s")
        await driver.wait_for_notification("Created")
        await driver.wait_for_text("▌Fix login")
        assert (get_stored_bead()["priority"], get_stored_bead()["labels"]) == (1, ["auth", "ui"])

        await driver.press_keys("e")
        await driver.type_text(" now")
        user.json("update", get_stored_bead()["id"], "--description", "Written meanwhile")
        await driver.press_keys("enter")
        await driver.wait_for_notification("Saved")
        assert (get_stored_bead()["title"], get_stored_bead()["description"]) == ("Fix login now", "Written meanwhile")

        await driver.press_keys("c")
        await driver.wait_for_notification("Claimed")
        assert (get_stored_bead()["status"], get_stored_bead()["assignee"], find_column_index(driver, "Fix login")) == (
            "in_progress",
            "tester",
            1,
        )
        await driver.press_keys("v", "j", "j", "enter")
        await driver.wait_for_notification("is now blocked")
        assert get_stored_bead()["status"] == "blocked"

        await driver.press_keys("a")
        await driver.type_text("Soon")
        await driver.press_keys("ctrl+s")
        await driver.wait_for_notification("comment")
        await driver.press_keys("x")
        await driver.type_text("Fixed")
        await driver.press_keys("enter")
        await driver.wait_for_notification("Closed")
        assert (get_stored_bead()["close_reason"], get_stored_bead()["comments"][0]["text"]) == ("Fixed", "Soon")

    run_dashboard_scenario(user, run_steps)


def test_rejected_changes_keep_form_input(user):
    user.add_rig("api", bead("a-1", status="in_progress", assignee="smith"), bead("a-2", "a-1"))

    async def run_steps(driver):
        await driver.press_keys("c")
        await driver.wait_for_notification("smith")
        await driver.press_keys("e")
        await driver.type_text(" mine")
        user.json("update", "a-1", "--title", "Theirs")
        await driver.press_keys("enter")
        await driver.wait_for_text("Someone else changed the title", "Title of a-1 mine")
        await driver.press_keys("escape", "l", "v", "enter")
        await driver.wait_for_notification("stays in Blocked")
        await driver.press_keys("x", "enter")
        await driver.wait_for_text("waits for a-1")
        await driver.press_keys("enter")
        assert user.json("show", "a-2")["status"] == "open"
        await driver.press_keys("x", "enter", "y")
        await driver.wait_for_notification("Closed a-2")

    run_dashboard_scenario(user, run_steps)
    assert user.json("show", "a-1")["title"] == "Theirs"


def test_mouse_selects_drags_and_opens_cards(user):
    user.add_rig("api", bead("a-1", description="First text"), bead("a-2", description="Second text"))

    async def run_steps(driver):
        await driver.click_text("Title of a-2", times=2)
        await driver.wait_for_text("Second text", "Backlog 2")
        await driver.press_keys("k")
        await driver.wait_for_text("First text")
        await driver.press_keys("escape")
        await driver.pilot.mouse_down(offset=driver.find_text("Title of a-2"))
        await driver.pilot.mouse_up(offset=driver.find_text("In Progress"))
        await driver.wait_for_notification("a-2 is now in progress")

    run_dashboard_scenario(user, run_steps, size=(160, 24))
    assert user.json("show", "a-2")["status"] == "in_progress"


def test_hostile_text_is_escaped_and_only_selected_link_opens(user, tmp_path):
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" >> {opened}\n')
    browser.chmod(0o755)
    user.env["BROWSER"] = str(browser)
    links = "[a](file:///notes.txt) [b](https://example.com/b) <javascript:c> ![d](ftp://example.com/d) &#x202e;"
    text = f"# Plan\n\n- **one** `Vec<T>` <b>kept</b>\n\n{links}\r\n{HOSTILE_TEXT}"
    comments = [
        {"id": 1, "issue_id": "a-1", "author": HOSTILE_TEXT, "text": "A remark", "created_at": "2026-01-02T00:00:00Z"}
    ]
    user.add_rig(
        "api",
        bead(
            "a-1", title=HOSTILE_TEXT, description=text, labels=[HOSTILE_TEXT], assignee=HOSTILE_TEXT, comments=comments
        ),
        bead("a-2", "a-1", title="認" * 10_000),
    )

    def is_screen_intact(driver):
        strips = driver.render_strips()
        assert not any(segment.style and segment.style.link for strip in strips for segment in strip)
        assert not set(driver.text) & set("\x1b\x07\u202e")
        return {cell_len(line) for line in driver.lines} == {80}

    async def run_steps(driver):
        await driver.wait_for_text("[bold red]x[/]", "認認")
        assert is_screen_intact(driver)
        await driver.press_keys("enter")
        await driver.wait_for_text("• one Vec<T> <b>kept</b>", "b (https://example.com/b)", "Blocks", "A remark")
        await driver.click_text("https://example.com/b")
        assert is_screen_intact(driver)
        await driver.press_keys("o")
        assert [line.strip(" │") for line in driver.lines if line.strip(" │").startswith(("http", "f"))] == [
            "https://example.com/b"
        ]
        assert not opened.exists()
        await driver.press_keys("enter")
        await driver.wait_until(lambda: opened.exists() and opened.read_text() == "https://example.com/b\n")
        await driver.press_keys("e", "tab", "enter", "up", "enter", "ctrl+s")
        await driver.wait_for_notification("Saved")

    run_dashboard_scenario(user, run_steps, size=(80, 40))
    edited = user.json("show", "a-1")
    assert (edited["priority"], edited["title"], edited["description"]) == (1, HOSTILE_TEXT, text)


def test_detail_shows_run_evidence(user):
    project = RelayHarness(user)
    project.set_provider("first")
    project.run_relay("run")
    assert "agent-relay-checkpoint" in json.dumps(project.bead["comments"])

    async def run_steps(driver):
        await driver.press_keys("enter")
        await driver.wait_for_text("Provider  first", ": passed", "Done by first")
        assert "agent-relay-checkpoint" not in driver.text

    run_dashboard_scenario(user, run_steps, size=(80, 40))


def test_initial_filter_and_labels_with_commas(user):
    user.add_rig("api", bead("a-1", labels=["a,b", 'say "c"']), bead("a-2", "a-1"))

    async def run_steps(driver):
        await driver.wait_for_text("Backlog 1", "Blocked 0", "#ready")
        await driver.press_keys("e", "tab", "tab", "tab")
        await driver.wait_for_text('"a,b", "say ""c"""')
        await driver.press_keys("end", "ctrl+u")
        await driver.type_text("z")
        await driver.press_keys("ctrl+s")
        await driver.wait_for_notification("Saved")

    run_dashboard_scenario(user, run_steps, filter_text="@work #ready")
    assert user.json("show", "a-1")["labels"] == ["z"]
