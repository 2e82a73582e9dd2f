"""pluggy's `wrapper`, `tryfirst` and `trylast` across plugins, and the isolation of failures."""

import pytest

from allbeads.errors import PluginError, StoreError
from allbeads.hooks import GROUPS
from allbeads.model import Rig
from allbeads.testing import bead

ITEM = "from types import SimpleNamespace as Item\n"
BROKEN_WRAPPERS = {
    "raises before yield": ("raise ValueError('oops'); yield", "oops"),
    "raises after yield": ("yield; raise ValueError('oops')", "oops"),
    "exits after yield": ("yield; sys.exit(0)", "SystemExit"),
    "never yields": ("return; yield", "did not yield"),
    "yields twice": ("yield; yield", "more than once"),
}
BROKEN_LIST_WRAPPERS = {
    "mutates and raises": ("[items.clear() for items in (yield)]; raise ValueError('oops')", "oops"),
    "returns nothing": ("yield", "list of lists"),
    "returns a flat list": ("return [item for items in (yield) for item in items]", "list of lists"),
    "returns unnamed items": ("yield; return [['text']]", "gave 'text'"),
}


@pytest.fixture
def install_hook(install):
    def install_hook(name, hook, body, options=""):
        source = f"{ITEM}@hookimpl({options})\ndef {hook}():\n    {body}\n"
        install(name, source, **{GROUPS[hook].partition(".")[2]: [name]})

    return install_hook


def get_names(items):
    return [item.name for item in items]


@pytest.mark.parametrize(
    ("method", "hook"),
    [("collect", "ab_themes"), ("collect_strict", "ab_gates"), ("collect_strict", "ab_overseers")],
)
def test_options_apply_across_plugins(user, install_hook, method, hook):
    for name, options in {"a_last": "trylast=True", "b_plain": "", "c_plain": "", "z_first": "tryfirst=True"}.items():
        install_hook(name, hook, f"return [Item(name={name!r})]", options)
    select = "return [[Item(name=item.name.upper()) for item in items if '_' in item.name] for items in (yield)]"
    install_hook("selector", hook, select, "wrapper=True")
    install_hook("appender", hook, "return [*(yield), [Item(name='in_ner')]]", "wrapper=True, trylast=True")
    host = user.host()
    items = getattr(host.plugins, method)(hook, host=host)
    assert get_names(items) == ["Z_FIRST", "B_PLAIN", "C_PLAIN", "A_LAST", "IN_NER"]


@pytest.mark.parametrize("case", [*BROKEN_WRAPPERS, *BROKEN_LIST_WRAPPERS])
def test_broken_wrapper_is_named_and_skipped(user, install_hook, case):
    body, cause = (BROKEN_WRAPPERS | BROKEN_LIST_WRAPPERS)[case]
    expected = get_names(user.host().plugins.collect("ab_mail_carriers"))
    install_hook("healthy", "ab_mail_carriers", "return [Item(name='healthy')]", "tryfirst=True")
    install_hook("faulty", "ab_mail_carriers", body, "wrapper=True")
    install_hook("outer", "ab_mail_carriers", "return [*(yield), [Item(name='outer')]]", "wrapper=True, tryfirst=True")
    host = user.host()
    assert get_names(host.plugins.collect("ab_mail_carriers")) == ["healthy", *expected, "outer"]
    (warning,) = host.screen.err.getvalue().splitlines()
    assert "faulty 1.0" in warning and cause in warning
    with pytest.raises(PluginError, match=cause):
        host.plugins.collect_strict("ab_mail_carriers")


def test_wrapper_cannot_hide_broken_gate(user, install_hook):
    install_hook("faulty", "ab_gates", "raise ValueError('oops')")
    install_hook("lenient", "ab_gates", "try: return (yield)\n    except Exception: return []", "wrapper=True")
    host = user.host()
    gates, failures = host.plugins.call_all("ab_gates", host=host)
    assert "privacy" in get_names(gates)
    assert [entry.name for entry in failures] == ["faulty"]


@pytest.mark.parametrize(("options", "is_selected"), [("tryfirst=True", True), ("trylast=True", False)])
def test_store_priority(user, install_hook, options, is_selected):
    user.write_store("api", bead("api-1"))
    install_hook("custom", "ab_open_store", "return 'custom'", options)
    install_hook("boxing", "ab_open_store", "return [(yield)]", "wrapper=True")
    host = user.host()
    (store,) = host.plugins.open_store(host, Rig("work", "api", str(user.home / "api")))
    assert store is not None and (store == "custom") == is_selected


@pytest.mark.parametrize("case", BROKEN_WRAPPERS)
def test_broken_store_wrapper_is_named_and_skipped(user, install_hook, case):
    body, cause = BROKEN_WRAPPERS[case]
    user.write_store("api", bead("api-1"))
    install_hook("faulty", "ab_open_store", body, "wrapper=True")
    result = user.run("ready", "--json")
    assert [row["id"] for row in result.json] == ["api-1"]
    assert result.err.count("faulty 1.0") == 1 and cause in result.err
    host = user.host()
    assert host.plugins.open_store(host, Rig("work", "empty", str(user.home))) is None


def test_store_error_passes_through_wrapper(user, install_hook):
    install_hook("locked", "ab_open_store", "from allbeads.errors import StoreError; raise StoreError('locked')")
    install_hook("transparent", "ab_open_store", "return (yield)", "wrapper=True")
    host = user.host()
    with pytest.raises(StoreError, match="locked"):
        host.plugins.open_store(host, Rig("work", "api", str(user.home)))
    assert not host.plugins.skipped_entries


@pytest.mark.parametrize(
    ("hook", "options", "cause"),
    [
        *(
            (hook, "wrapper=True", "cannot have a wrapper")
            for hook in ("ab_commands", "ab_sandboxes", "ab_views", "ab_mail_backends", "ab_request_settled")
        ),
        ("ab_themes", "hookwrapper=True", "use `wrapper=True`"),
    ],
)
def test_unsupported_wrapper_is_rejected(user, install_hook, hook, options, cause):
    install_hook("audit", hook, "return (yield)", options)
    assert cause in user.json("plugins", "show", "audit")["error"]


def test_loading_and_annotations_do_not_trigger_lazy_imports(user, install):
    source = """
        lazy import wave
        @hookimpl
        def ab_commands() -> wave.Error:
            return [command('loaded', lambda *_: sorted({'wave', 'allbeads.protocols.gates'} & set(sys.modules)))]
    """
    install("annotated", source, commands=["loaded"])
    assert user.spawn("loaded", "--json").json == []


def test_entry_point_may_name_an_instance(user, install):
    source = """
        from types import SimpleNamespace as Item
        class Plugin:
            @hookimpl
            def ab_themes(self, host): return [Item(name='sample')]
        plugin = Plugin()
    """
    install("sample", source, themes={"sample": "sample:plugin"})
    host = user.host()
    assert "sample" in get_names(host.plugins.collect_strict("ab_themes", host=host))
