"""Plugin discovery, and the isolation of broken plugins."""

import inspect
import shutil
from importlib.metadata import version

import pytest

from allbeads.errors import PluginError
from allbeads.hooks import GROUPS, Hooks
from allbeads.model import Rig
from allbeads.testing import bead

HOOKS = [name for name in vars(Hooks) if name.startswith("ab_")]
HELLO = "@hookimpl\ndef ab_commands():\n    return [command('hello', lambda *_: 'hi')]\n"
BROKEN_SOURCES = {
    "import error": ("import no_such_module", "No module named 'no_such_module'"),
    "syntax error": ("def (", "SyntaxError"),
    "exit at import": ("sys.exit(0)", "SystemExit"),
    "async hook": ("@hookimpl\nasync def HOOK(): return []", "async"),
    "async generator": ("@hookimpl\nasync def HOOK(): yield", "async"),
    "unknown hook": ("@hookimpl\ndef HOOK(): return []\n@hookimpl\ndef ab_nonsense(): pass", "ab_nonsense"),
    "unknown argument": ("@hookimpl\ndef HOOK(nonsense): return []", "nonsense"),
    "unmarked hook": ("def HOOK(): return []", "no @hookimpl"),
    "hook raises": ("@hookimpl\ndef HOOK(): raise ValueError('oops')", "ValueError: oops"),
    "hook exits": ("@hookimpl\ndef HOOK(): sys.exit(0)", "SystemExit"),
}
INVALID_RESULT_SOURCES = {
    "no list": ("@hookimpl\ndef HOOK(): return command('hello', print)", "list"),
    "wrong items": ("@hookimpl\ndef HOOK(): return ['hello']", "gave 'hello'"),
}


def build_cases(*tables):
    return [pytest.param(*case, id=name) for table in tables for name, case in table.items()]


def find_plugin(user, name):
    return next((row for row in user.json("plugins", "list") if row["distribution"] == name), None)


def test_list_gives_distribution_version_and_hooks(user):
    storage = find_plugin(user, "allbeads-storage")
    assert (storage["name"], storage["version"]) == ("storage", version("allbeads-storage"))
    assert {"ab_open_store", "ab_settings"} <= set(storage["hooks"])
    assert [row["error"] for row in user.json("plugins", "list") if row["error"]] == []
    assert f"storage\tallbeads-storage\t{storage['version']}\t" in user.run("plugins", "list").out


@pytest.mark.parametrize(("source", "cause"), build_cases(BROKEN_SOURCES, INVALID_RESULT_SOURCES))
def test_broken_command_is_isolated(user, install, source, cause):
    user.add_rig("api", bead("api-1"))
    install("faulty", source.replace("HOOK", "ab_commands"), commands=["hello"])
    result = user.run("hello", "--json")
    assert (result.code, result.json["error"]["code"]) == (1, "plugin")
    assert "faulty 1.0" in result.json["error"]["message"]
    assert cause in result.json["error"]["message"]
    assert [row["distribution"] for row in user.json("plugins", "list") if row["error"]] == ["faulty"]
    assert cause in user.run("plugins", "list").out
    assert [row["name"] for row in user.json("--help") if "Failed" in row["group"]] == ["hello"]
    ready = user.run("ready", "--json")
    assert (ready.json[0]["id"], ready.err) == ("api-1", "")


@pytest.mark.parametrize(
    ("hook", "source", "cause"),
    [
        *(
            pytest.param("ab_settings", *case, id=f"settings, {name}")
            for name, case in (BROKEN_SOURCES | INVALID_RESULT_SOURCES).items()
        ),
        *(pytest.param("ab_open_store", *case, id=f"storage, {name}") for name, case in BROKEN_SOURCES.items()),
    ],
)
def test_broken_plugin_warned_and_skipped(user, install, hook, source, cause):
    user.write_store("api", bead("api-1"))
    install("faulty", source.replace("HOOK", hook), **{GROUPS[hook].partition(".")[2]: ["faulty"]})
    result = user.run("ready", "--json")
    assert [row["id"] for row in result.json] == ["api-1"]
    assert result.err.count("faulty 1.0") == 1
    assert cause in result.err


def test_list_reports_failing_settings_hook(user, install):
    install("faulty", "@hookimpl\ndef ab_settings(): raise ValueError('oops')", settings=["faulty"])
    assert "oops" in find_plugin(user, "faulty")["error"]


def test_open_store_raises_if_only_candidate_fails(user, install):
    install("faulty", "@hookimpl\ndef ab_open_store(): raise ValueError('oops')", storage=["faulty"])
    host = user.host()
    with pytest.raises(PluginError, match="oops"):
        host.plugins.open_store(host, Rig("work", "api", str(user.home)))


def test_collect_strict_raises_for_broken_gate(user, install):
    install("faulty", "import no_such_module", gates=["faulty"])
    host = user.host()
    with pytest.raises(PluginError, match="no_such_module"):
        host.plugins.collect_strict("ab_gates", host=host)


def test_plugin_prints_go_to_stderr(user, install):
    install(
        "noisy",
        "print('loading')\n" + HELLO.replace("    return", "    print('called')\n    return"),
        commands=["hello"],
    )
    assert user.spawn("hello", "--json") == (0, '"hi"\n', "loading\ncalled\n")


def test_only_selected_command_imported(user, install):
    install("greeter", HELLO, commands=["hello"])
    install("noisy", "print('loading')", commands=["other"])
    assert user.spawn("hello") == (0, "hi\n", "")


def test_install_reinstall_and_uninstall_detected(user, install):
    assert user.spawn("hello").code == 2
    install("greeter", HELLO, commands=["hello"])
    assert user.spawn("hello").out == "hi\n"
    module = install("greeter", HELLO.replace("hello", "howdy"), commands=["howdy"])
    assert (user.spawn("hello").code, user.spawn("howdy").out) == (2, "hi\n")
    shutil.rmtree(module.with_name("greeter-1.0.dist-info"))
    assert user.spawn("howdy").code == 2


def test_duplicate_command_names_both_distributions(user, install):
    install("first", HELLO, commands=["hello"])
    install("second", HELLO, commands=["hello"])
    result = user.run("hello")
    assert result.code == 1
    assert "first" in result.err and "second" in result.err


def test_missing_extra_suggests_install_command(user, install):
    install("bundle", extras={"tracker.sync": "tracker", "hello": "greeter"})
    install("greeter", HELLO, commands=["hello"])
    for args in (["tracker"], ["tracker", "sync"], ["tracker", "sync", "--dry-run"]):
        result = user.run(*args)
        assert result.code == 1
        assert 'pip install ".[tracker]"' in result.err
    groups = {row["name"]: row["group"] for row in user.json("--help")}
    assert (groups["tracker sync"], groups["hello"]) == ("Not installed", "Samples")


@pytest.mark.parametrize("hook", HOOKS)
def test_hook_is_documented_and_called(user, install, hook):
    spec = getattr(Hooks, hook)
    assert spec.__doc__
    names = list(inspect.signature(spec).parameters)[1:]
    result_expressions = {
        "ab_commands": "[command('sample', print)]",
        "ab_settings": "[Section('sample', Table)]",
        "ab_open_store": "object()",
    }
    source = f"""
        from types import SimpleNamespace
        from allbeads.protocols.settings import Section, Table
        result = {result_expressions.get(hook, "[SimpleNamespace(name='sample')]")}
        @hookimpl
        def {hook}({", ".join(names)}):
            global received
            received = locals()
            return result
    """
    install("sample", source, **{GROUPS[hook].partition(".")[2]: ["sample"]})
    user.write_config("[contexts.work]")
    host = user.host()
    values = {"host": host, "context": host.context("work"), "rig": Rig("work", "api", str(user.home))}
    arguments = {name: values[name] for name in names}
    import sample

    if hook == "ab_open_store":
        assert host.plugins.open_store(**arguments) is sample.result
    else:
        assert host.plugins.collect(hook, **arguments).count(sample.result[0]) == 1
    assert sample.received == arguments
    assert find_plugin(user, "sample")["hooks"] == [hook]
