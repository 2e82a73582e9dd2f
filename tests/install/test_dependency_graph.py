"""The dependency graph between workspace members."""

from graphlib import TopologicalSorter

import pytest

from tests.install.test_workspace import PACKAGES, find_imported_packages, get_requirements
from tests.install.workspace import MEMBERS

DEPENDENCIES = {name: get_requirements(name).keys() & MEMBERS.keys() for name in MEMBERS}
"""Includes optional dependencies."""


def get_transitive_dependencies(name):
    return DEPENDENCIES[name].union(*map(get_transitive_dependencies, DEPENDENCIES[name]))


@pytest.mark.parametrize("name", MEMBERS)
def test_member_declares_exactly_the_members_that_it_imports(name):
    imported = {PACKAGES[package] for package in find_imported_packages(MEMBERS[name]) if package in PACKAGES}
    assert DEPENDENCIES[name] == imported - {name}


def test_graph_has_no_cycle():
    assert set(TopologicalSorter(DEPENDENCIES).static_order()) == MEMBERS.keys()


@pytest.mark.parametrize("name", ["allbeads-sheriff", "allbeads-sheriff-phases"])
def test_no_member_depends_on_the_sheriff(name):
    assert name in MEMBERS
    assert [member for member, dependencies in DEPENDENCIES.items() if name in dependencies] == []


def test_views_do_not_depend_on_the_relay_or_the_swarm():
    assert not get_transitive_dependencies("allbeads-views") & {"allbeads-relay", "allbeads-swarm"}
