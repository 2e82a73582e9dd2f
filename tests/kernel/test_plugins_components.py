"""Listing and disabling single providers and phases, and the declared relations between plugins."""

import pytest

from tests.kernel.test_plugins import HELLO

SOURCE = """
    from types import SimpleNamespace as Item
    @hookimpl
    def ab_sheriff_phases(): return [Item(name=name) for name in ('sweep', 'dust', 'twin', 'janitor')]
    @hookimpl
    def ab_providers(): return [Item(name='twin')]
"""


@pytest.fixture(autouse=True)
def install_chores(install):
    install("chores", SOURCE, phases=["sweep", "dust", "twin", "janitor"], providers=["twin"])


def collect_names(user, hook="ab_sheriff_phases"):
    host = user.host()
    return {item.name for item in host.plugins.collect(hook, host=host)}


def test_phase_is_listed_disabled_and_enabled_alone(user):
    assert user.json("plugins", "disable", "Sweep") == [{"name": "phase:sweep", "enabled": False, "waived": []}]
    assert collect_names(user) & {"sweep", "dust"} == {"dust"}
    plugin = user.json("plugins", "show", "sweep")
    assert (plugin["name"], plugin["enabled"], plugin["error"]) == ("chores", True, None)
    assert [phase["name"] for phase in plugin["phases"] if not phase["enabled"]] == ["sweep"]
    output = user.run("plugins", "list").out
    assert "phase:sweep\tchores\tdisabled" in output and "provider:twin\tchores\tenabled" in output
    user.json("plugins", "enable", "sweep")
    assert "sweep" in collect_names(user)


@pytest.mark.parametrize(("name", "hook"), [("codex", "ab_providers"), ("publish", "ab_sheriff_phases")])
def test_built_in_component_is_disabled_by_name(user, name, hook):
    before = collect_names(user, hook)
    user.json("plugins", "disable", name)
    assert before - collect_names(user, hook) == {name}


def test_disabled_component_is_not_imported(user, install):
    install("faulty", "raise SystemExit('imported')", providers=["bot"])
    assert "imported" in user.json("plugins", "show", "bot")["error"]
    user.json("plugins", "disable", "bot")
    assert user.json("plugins", "show", "bot")["error"] is None


def test_name_clashes(user):
    assert "phase:twin or provider:twin" in user.run("plugins", "disable", "twin").err
    user.json("plugins", "disable", "provider:twin")
    assert "twin" in collect_names(user) - collect_names(user, "ab_providers")
    assert "`phase:janitor` is still enabled" in user.run("plugins", "disable", "janitor").err
    assert not user.host().plugins.is_enabled("janitor") and "janitor" in collect_names(user)


@pytest.mark.parametrize("name", ["sweep", "phase:sweep"])
def test_unqualified_name_in_config(user, name):
    user.write_config("plugins.disabled = ['sweep']")
    assert "sweep" not in collect_names(user)
    user.json("plugins", "enable", name)
    assert "sweep" in collect_names(user)


def test_component_of_disabled_plugin_needs_the_plugin(user):
    user.json("plugins", "disable", "chores")
    assert "ab plugins enable phase:sweep chores" in user.run("plugins", "enable", "sweep").err


@pytest.mark.parametrize(
    ("name", "hook", "components"),
    [
        ("providers", "ab_providers", {"agy", "claude", "codex", "opencode"}),
        ("sheriff", "ab_sheriff_phases", {"poll", "diff", "sync", "publish", "mail"}),
    ],
)
def test_stored_plugin_name_disables_its_components(user, name, hook, components):
    assert components <= collect_names(user, hook)
    user.write_config(f"plugins.disabled = ['{name}']")
    assert not components & collect_names(user, hook)


def test_part_is_disabled_with_its_parent(user, install):
    install("part", HELLO, commands=["hello"], part_of=["chores"])
    user.json("plugins", "disable", "chores")
    assert "ab plugins enable chores" in user.run("hello").err
    user.json("plugins", "enable", "chores")
    assert user.json("hello") == "hi"


def test_declared_requirements(user, install):
    install("dependant", HELLO, commands=["hello"], requires=["chores", "absent"])
    assert "ab plugins disable chores dependant" in user.run("plugins", "disable", "chores").err
    assert "requires the plugin `absent`" in user.json("plugins", "show", "dependant")["error"]
