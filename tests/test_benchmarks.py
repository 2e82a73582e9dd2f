"""The benchmarks are too slow for the test suite, so these tests check only that they load."""

import importlib
import inspect
import pkgutil

import pytest

import benchmarks

MODULE_NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]


@pytest.mark.parametrize("name", MODULE_NAMES)
def test_module_imports_and_is_listed_if_it_is_a_suite(name):
    module = importlib.import_module(f"benchmarks.{name}")
    assert hasattr(module, "run_benchmark") == (name in benchmarks.SUITES)


@pytest.mark.parametrize("name", benchmarks.SUITES)
def test_suite_entry_point_signature(name):
    suite = importlib.import_module(f"benchmarks.{name}")
    assert list(inspect.signature(suite.run_benchmark).parameters) == ["directory", "seed", "report"]
