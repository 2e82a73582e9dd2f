"""`ab plugins list` resolves lazy imports."""

import sys

import pytest

from tests.kernel.test_plugins import HELLO


@pytest.fixture
def find_error(user, install):
    """Installs a package whose entry point reaches the module `inner` only lazily, and returns its listed error."""

    def find_error(inner_source, *requirements):
        site = install("sample", commands={"hello": "lazy_sample.plugin"}).parent
        package = site / "lazy_sample"
        package.mkdir()
        header = (site / "sample.py").read_text()
        (package / "__init__.py").write_text("")
        (package / "plugin.py").write_text(f"{header}lazy from . import middle\n{HELLO}")
        (package / "middle.py").write_text("lazy from lazy_sample.inner import VALUE\nlazy from . import plugin\n")
        (package / "inner.py").write_text(f"{inner_source}\nVALUE = 1\n")
        with open(site / "sample-1.0.dist-info/METADATA", "a") as file:
            file.writelines(f"Requires-Dist: {requirement}\n" for requirement in requirements)
        assert user.json("hello") == "hi"
        return user.json("plugins", "show", "sample")["error"]

    yield find_error
    for name in [name for name in sys.modules if name.startswith("lazy_sample")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("lazy import no_such_module", "lazy_sample.inner, line 1"),
        ("lazy from json import laods", "'laods'"),
        ("lazy from .plugin import ab_comands", "'ab_comands'"),
        ("lazy import xml.no_such_module\nlazy import xml.dom", "xml.no_such_module"),
        ("import no_such_module", "no_such_module"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_broken_lazy_import_is_listed(find_error, source, cause):
    assert cause in find_error(source)


def test_list_and_doctor_report_broken_lazy_import(user, find_error):
    error = find_error("print('loading')\nlazy from json import laods")
    assert [plugin["error"] for plugin in user.json("plugins", "list") if plugin["error"]] == [error]
    assert error in user.run("doctor").out


@pytest.mark.parametrize(
    ("source", "requirements", "is_error"),
    [
        ("lazy from xml import dom", [], False),
        ("lazy from absent_lib.app import App", ["Absent.Lib>=1; extra == 'tui'"], False),
        ("import absent_lib", ["absent-lib-py; extra == 'tui'"], False),
        ("lazy import absent_li", ["absent-lib; extra == 'tui'"], True),
        ("lazy import absent_lib", ["absent-lib", "absent-lib; extra == 'test'"], True),
        ("lazy import trio.no_such_module", ["trio; extra == 'async'"], True),
    ],
)
def test_optional_dependency_rule(find_error, source, requirements, is_error):
    assert bool(find_error(source, *requirements)) == is_error


def test_disabled_plugin_is_not_imported(user, install, find_error):
    install("other", "raise SystemExit('imported')", commands=["other"])
    user.json("plugins", "disable", "other")
    assert find_error("lazy import other") is None


def test_passed_check_is_cached_until_source_changes(user, install):
    source = "lazy from library import value\n@hookimpl\ndef ab_commands(): return [command('sample', print)]"
    library = install("sample", source, commands=["sample"]).with_name("library.py")
    library.write_text("print('library imported')\nvalue = 1\n")

    def list_sample():
        result = user.spawn("plugins", "show", "sample", "--json")
        return bool(result.json["error"]), "library imported" in result.err

    assert list_sample() == (False, True)
    assert list_sample() == (False, False)
    library.write_text("print('library imported')\nrenamed_value = 1\n")
    assert list_sample() == (True, True)
    assert list_sample() == (True, True)
