"""Tests of the Mail tab, with real mail, locks and runs."""

import socket
import sys

import pytest
from rich.cells import cell_len

from allbeads.testing import bead
from tests.github.pull_helpers import hosted
from tests.swarm.harness import WAIT_SCRIPT, SwarmHarness
from tests.views.dashboard_driver import run_dashboard_scenario

HOSTILE = "[bold red]x[/] \x1b[2J\x1b]0;t\x07 <b>漢字🎉 "


def send_to_human(user, sender, subject, body="", kind="notify"):
    return user.json("mail", "send", "--as", sender, "--to", "human@localhost", "-s", subject, "-b", body, "-t", kind)


def read_inbox(user, agent):
    return [(message["subject"], message["body"]) for message in user.json("mail", "inbox", "--as", agent)]


@pytest.fixture
def two_contexts(user):
    """Two contexts that both have a rig `app`, so that an address or a message id alone is ambiguous."""
    user.add_rig("app", bead("app-1"))
    user.write_store("other", bead("o-1"))
    user.json("rig", "add", user.home / "other", "--context", "home", "--name", "app")


def test_compose_reply_and_decide_stay_in_context(user, two_contexts):
    async def run_steps(driver):
        await driver.press_keys("m")
        await driver.wait_for_text("New mail")
        await driver.type_text("ann@app")
        await driver.press_keys("tab")
        await driver.type_text("Hi")
        await driver.press_keys("ctrl+s")
        await driver.wait_for_text("work/app", "home/app")
        await driver.press_keys("shift+tab", "end", *["backspace"] * 3)
        await driver.type_text("home/app")
        await driver.press_keys("ctrl+s")
        await driver.wait_for_notification("Sent in home.")
        await driver.wait_for_text("No mail yet")
        send_to_human(user, "ann@work/app", "Deploy?", kind="request")
        await driver.wait_for_text("Deploy?")
        await driver.press_keys("d")
        send_to_human(user, "ann@home/app", "Paint it?", "Any colour", kind="request")
        await driver.wait_until(lambda: len(driver.app.pane.items) == 2)
        await driver.type_text("No")
        await driver.press_keys("enter")
        await driver.wait_for_notification("is denied")
        await driver.wait_for_text("denied Deploy?", "Denied: Deploy?")
        await driver.click_text("Paint it?")
        await driver.click_text("a Approve")
        await driver.wait_for_notification("is approved")
        await driver.wait_for_text_removal("a Approve")
        await driver.press_keys("e")
        await driver.type_text("Blue")
        await driver.press_keys("ctrl+s")
        await driver.wait_for_notification("Sent to ann@app")
        await driver.wait_for_text("Re: Paint it?")
        await driver.type_text("/@work")
        await driver.wait_for_text_removal("Paint it?")
        await driver.type_text(" zz")
        await driver.wait_for_text("Nothing matches")

    run_dashboard_scenario(user, run_steps, size=(80, 24), tab="swarm")
    assert read_inbox(user, "ann@work/app") == [("Denied: Deploy?", "No")]
    assert read_inbox(user, "ann@home/app") == [("Re: Paint it?", "Blue"), ("Approved: Paint it?", ""), ("Hi", "")]


def test_hostile_mail_is_escaped_and_unreachable_store_is_reported(user, two_contexts):
    send_to_human(user, "relay-app-1@work/app", HOSTILE * 20, "Merge https://example.com/pull/1\n" + HOSTILE * 300)
    with socket.socket() as unreachable_socket:
        unreachable_socket.bind(("127.0.0.1", 0))
        user.json(
            "config", "set", "contexts.home.mail.url", f"redis://127.0.0.1:{unreachable_socket.getsockname()[1]}/0"
        )

        async def run_steps(driver):
            await driver.wait_for_text(
                "The mail of home can't be read", "[bold red]x[/]", "漢字", "1 unread", "e Reply"
            )
            assert {cell_len(line) for line in driver.lines} == {80}
            assert "\x1b" not in driver.text
            await driver.press_keys("o", "M", "K")
            assert (driver.notifications, len(driver.app.screen_stack)) == ([], 1)
            await driver.press_keys("enter")
            await driver.wait_for_text("Esc closes")
            assert "\x1b" not in driver.text
            await driver.press_keys("escape")
            await driver.wait_for_text("0 unread")

        run_dashboard_scenario(user, run_steps, tab="mail")


def test_only_displayed_lock_is_broken(user):
    user.add_rig("app", bead("app-1"))
    user.json("lock", "acquire", "a.py", "b.py", "--as", "ann@app")
    user.run("lock", "acquire", "b.py", "--as", "bob@app", "--steal")

    def get_lock_holders():
        return {lock["path"]: lock["holder"] for lock in user.json("lock", "list")}

    async def run_steps(driver):
        await driver.press_keys("b")
        await driver.wait_for_text("b.py  ann@app  the sender asks for it")
        await driver.press_keys("enter")
        await driver.wait_for_text("Break the lock of ann@app on b.py?")
        user.json("lock", "release", "b.py", "--as", "ann@app")
        user.json("lock", "acquire", "b.py", "--as", "cy@app")
        await driver.press_keys("y")
        await driver.wait_for_notification("No such lock")
        assert get_lock_holders() == {"a.py": "ann@app", "b.py": "cy@app"}
        await driver.press_keys("b", "enter")
        await driver.wait_for_text("on a.py?")
        await driver.press_keys("y")
        await driver.wait_for_notification("ann@app no longer holds a.py")

    run_dashboard_scenario(user, run_steps, tab="mail")
    assert get_lock_holders() == {"b.py": "cy@app"}


def test_pull_request_opened_returned_and_merged(user):
    user.env["BROWSER"] = f"""{sys.executable} -c "import sys; open('{user.home}/seen', 'w').write(sys.argv[1])" %s"""
    with hosted(user) as app:
        pull_request_url = app.deliver()["delivery"]
        app.github.methods = ["squash"]
        send_to_human(user, "relay-app-1@app", "Ready", "See https://example.com/pull/9")

        async def run_steps(driver):
            await driver.press_keys("o")
            await driver.wait_until(
                lambda: (output_path := user.home / "seen").exists() and output_path.read_text() == pull_request_url
            )
            await driver.wait_for_notification("Opening")
            await driver.press_keys("c")
            await driver.type_text("Again")
            await driver.press_keys("ctrl+s")
            await driver.wait_for_notification("Sent back")
            await driver.wait_for_text("+fixed 2", "M Merge")
            await driver.press_keys("M")
            await driver.wait_for_text(f"Merge {app.github.tip(app.github.pulls[0]['head'])[:12]} into main")
            await driver.press_keys("y")
            await driver.wait_for_notification("Merged")

        run_dashboard_scenario(user, run_steps, tab="mail", size=(80, 32))
        assert "Again" in app.read_prompt("coder", "first")
        assert app.run_git("show", "main:app.txt", cwd=app.github.bare) == "fixed 2"
        assert app.bead["status"] == "closed"


def test_sender_killed_after_confirmation(user):
    swarm = SwarmHarness(user)
    swarm.create_project(bead("app-1"), coder=WAIT_SCRIPT)
    send_to_human(user, "reviewer-first-app-1@app", "I am stuck")

    async def run_steps(driver):
        user.json("swarm", "spawn", "app-1")
        await driver.wait_for_text("K Kill")
        await driver.press_keys("K", "enter")
        assert swarm.states["app-1"] in ("starting", "running")
        await driver.press_keys("K", "y")
        await driver.wait_for_notification("Killed app-1")
        assert swarm.states == {"app-1": "killed"}

    try:
        run_dashboard_scenario(user, run_steps, tab="mail")
    finally:
        swarm.stop_processes()


def test_confined_dashboard_hides_user_mail(user, two_contexts):
    send_to_human(user, "ann@home/app", "Private")
    user.env["AB_CONTEXT"] = "work"
    run_dashboard_scenario(user, lambda driver: driver.wait_for_text("Your own mail is closed"), tab="mail")


def test_request_approved_with_swarm_disabled(user):
    user.add_rig("api")
    user.json("plugins", "disable", "swarm", "--waive-guards")
    send_to_human(user, "ann@api", "Deploy now?", kind="request")

    async def run_steps(driver):
        await driver.wait_for_text("Deploy now?", "a Approve")
        assert "Swarm" not in driver.text
        await driver.press_keys("a")
        await driver.wait_for_notification("The request of ann@api is approved")

    run_dashboard_scenario(user, run_steps, tab="mail")
    assert [message["decision"] for message in user.json("mail", "inbox", "--as", "ann@api")] == ["approved"]
