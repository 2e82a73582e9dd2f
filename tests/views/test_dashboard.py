"""Tests of the dashboard application: tabs, the filter, themes and error isolation."""

import sys
from pathlib import Path

import pytest

from allbeads.errors import UsageError
from allbeads.testing import bead
from allbeads_views.dashboard.launch import Launch
from tests.kernel.conftest import install  # noqa: F401
from tests.sheriff.remote_repositories import RemoteRepositories, format_jsonl
from tests.views.dashboard_driver import run_dashboard_scenario

COMMUNITY_PLUGIN = """
    from textual.widgets import Static

    from allbeads.protocols.views import Tab, Theme
    from allbeads_views.dashboard.pane import Pane

    class Notes(Pane):
        BINDINGS = [("z", "fail", "Fail")]

        def compose(self):
            yield Static()

        def load(self, host):
            host.screen.warn("Notes are stale")
            return f"Notes on {' '.join(self.sieve.search_terms) or 'everything'}"

        def show(self, data):
            self.query_one(Static).update(data)
            self.set_badge(7)

        def action_fail(self):
            raise ValueError("action failed")

    class BadLoad(Notes):
        def load(self, host):
            raise ValueError("load failed")

    class BadCompose(Notes):
        def compose(self):
            raise ValueError("compose failed")

    class BadHandler(Notes):
        def on_mount(self):
            self.call_later(self.fail)

        def fail(self):
            raise ValueError("handler failed")

    class BadMount(Notes):
        def on_mount(self):
            raise ValueError("mount failed")

    class BadStyle(Notes):
        DEFAULT_CSS = "BadStyle { colour: nonsense; }"

    class BrokenWidget(Static):
        def render(self):
            raise ValueError("render failed")

    class BadDrawing(Notes):
        def compose(self):
            yield BrokenWidget()

    @hookimpl
    def ab_tabs():
        panes = [Notes, BadLoad, BadCompose, BadHandler, BadMount, BadStyle, BadDrawing]
        return [Tab("Nothing", 70, dict), *(Tab(pane.__name__, 60, pane) for pane in panes)]

    @hookimpl
    def ab_themes():
        return [Theme("sepia", False, {"primary": "#704214"}), Theme("mud", True, {"primary": "no colour"})]
"""


def test_tabs_filter_help_badge_and_themes(user):
    user.add_rig("api", bead("a-1", priority=1, description="About tokens"), bead("a-2", priority=1), bead("a-3"))
    user.add_rig("blog", bead("b-1", priority=1), context="personal")
    with open(user.host().paths.config, "a") as config:
        config.write('[tui]\ntheme = "Light"\n')

    async def run_steps(driver):
        assert driver.app.theme == "light"
        await driver.press_keys("t")
        assert driver.app.theme == "dark"
        await driver.type_text("/@work #p1 ")
        await driver.wait_for_text("Backlog 2")
        await driver.type_text("/token")
        await driver.wait_for_text("Backlog 1", "P1 a-1", "@work #p1 /token")
        await driver.type_text("z" * 40 + "end")
        await driver.wait_for_text("zzend")
        await driver.press_keys("enter")
        await driver.wait_for_text("No bead matches")
        await driver.press_keys("escape")
        await driver.wait_for_text("Backlog 4")
        await driver.press_keys("question_mark")
        await driver.wait_for_text("Claim it for yourself", "Next card")
        await driver.press_keys("G")
        await driver.wait_for_text("@claude")
        await driver.press_keys("escape")

        user.json("mail", "send", "--as", "smith@api", "--to", "human", "--subject", "Ping", "--body", "Hello")
        await driver.wait_for_text("Mail 1")
        await driver.click_text("Mail 1")
        await driver.wait_for_text("Ping")
        await driver.press_keys("tab", "shift+tab", "1")
        await driver.wait_for_text("Backlog 4")
        await driver.press_keys("m")
        await driver.wait_for_text("Subject", "Ctrl+S")

    run_dashboard_scenario(user, run_steps)


def test_community_tab_loads_and_broken_tabs_are_isolated(user, install, capfd):  # noqa: F811
    user.add_rig("api", bead("a-1"))
    install("community", COMMUNITY_PLUGIN, tabs=["notes"], themes=["sepia"])
    install("unloadable", "import no_such_module", tabs=["lost"])

    async def run_steps(driver):
        await driver.wait_for_text("Notes on everything", "Notes 7", "z Fail")
        assert driver.app.theme == "sepia"
        await driver.type_text("/auth")
        await driver.wait_for_text("Notes on auth")
        await driver.press_keys("escape", "z")
        await driver.wait_for_notification("action failed")
        await driver.press_keys("exclamation_mark")
        await driver.wait_for_text("Notes are stale", "The theme `mud` is left out")
        await driver.press_keys("escape")
        errors_by_tab = {
            "BadLoad": "load failed",
            "BadCompose": "compose failed",
            "BadHandler": "handler failed",
            "BadMount": "mount failed",
            "BadStyle": "Stylesheet",
            "BadDrawing": "render failed",
            "Nothing": "not a Pane",
            "lost": "no_such_module",
        }
        for name, expected_error in errors_by_tab.items():
            await driver.app.open_tab(name)  # Pilot would wait forever for the crashed widgets
            await driver.wait_for_text(f"The {name} tab has a problem", expected_error)
        driver.app.simulate_key("1")
        await driver.wait_for_text("Title of a-1")
        await driver.press_keys("enter")
        await driver.wait_for_text("bead://api/a-1")

    run_dashboard_scenario(user, run_steps, size=(160, 24), tab="notes", theme="sepia")
    assert "Notes are stale" not in "".join(capfd.readouterr())


def test_rig_and_config_errors_shown_until_fixed(user):
    user.add_rig("api", bead("a-1"))
    store = user.add_rig("web", bead("w-1")).parent
    store.rename(store.with_name("moved"))
    config = user.home / ".config/allbeads/config.toml"
    valid_config = config.read_text()

    async def run_steps(driver):
        await driver.click_text("1 unreadable")
        await driver.wait_for_text("@work/web", "is left out")
        await driver.press_keys("escape")
        store.with_name("moved").rename(store)
        await driver.wait_for_text("2 rigs live", "w-1")
        config.write_text("[contexts")
        await driver.wait_for_text("The Kanban tab has a problem", "✗ error")
        config.write_text(valid_config)
        await driver.wait_for_text_removal("has a problem")
        await driver.wait_for_text("2 rigs live")

    run_dashboard_scenario(user, run_steps)


def test_refresh_fetches_without_publishing(tmp_path):
    remotes = RemoteRepositories(tmp_path)
    remotes.create_remote("api", bead("api-1"))
    user = remotes.create_user("ann", "api", join_boss=False)
    user.json("create", "Not shared yet", "--rig", "api")
    remotes.push_files("api", {".beads/issues.jsonl": format_jsonl(bead("api-1"), bead("api-2"))})
    heads = remotes.read_refs()

    async def run_steps(driver):
        await driver.press_keys("r")
        await driver.wait_for_notification("New in: api")
        await driver.wait_for_text("Title of api-2", "Not shared yet")
        assert remotes.read_refs() == heads
        assert user.json("sync", "--all")[0]["published"]
        (tmp_path / "remotes").rename(tmp_path / "gone")
        await driver.press_keys("r")
        await driver.wait_for_notification("work/api was not refreshed")
        await driver.wait_for_text("1 stale")

    run_dashboard_scenario(user, run_steps)


def test_no_rigs_shows_init_hint(user):
    run_dashboard_scenario(user, lambda driver: driver.wait_for_text("ab init"))


def test_startup_errors_name_their_cause(user, monkeypatch):
    user.write_config('[tui]\ntab = "kanbam"\n')
    with pytest.raises(UsageError, match=r"config\.toml: `tui\.tab`") as error:
        Launch(user.host())
    assert "kanban" in error.value.hint
    result = user.run("tui", "--json")
    assert (result.code, result.json["error"]["message"]) == (2, "The dashboard needs a terminal.")
    monkeypatch.setitem(sys.modules, "textual", None)
    assert "allbeads[tui]" in user.run("tui").err


def test_board_and_graph_work_with_sheriff_and_relay_disabled(user):
    user.add_rig("api", bead("a-1"), bead("a-2", "a-1"))
    user.write_config(Path(user.host().paths.config).read_text() + '[plugins]\ndisabled = ["sheriff", "relay"]\n')
    assert "a-2" in user.run("graph").out

    async def run_steps(driver):
        await driver.wait_for_text("Backlog 1", "1 rig live")
        assert "Swarm" not in driver.text
        await driver.press_keys("r")
        await driver.wait_for_notification("needs the plugin sheriff")

    run_dashboard_scenario(user, run_steps)


WRAPPER_PLUGIN = """
    @hookimpl(wrapper=True)
    def ab_tabs():
        return [[tab for tab in tabs if tab.name != "Graph"] for tabs in (yield)]

    @hookimpl(wrapper=True)
    def ab_themes():
        return [[theme for theme in themes if theme.name != "light"] for themes in (yield)]
"""


def test_hook_wrapper_filters_tabs_and_themes_of_other_plugins(user, install):  # noqa: F811
    install("wrapper", WRAPPER_PLUGIN, tabs=["wrapper"], themes=["wrapper"])
    launch = Launch(user.host(), tab="mail")
    assert [tab.name for tab in launch.tabs] == ["Kanban", "Mail", "Swarm", "Brief"]
    assert [theme.name for theme in launch.themes] == ["dark"]
