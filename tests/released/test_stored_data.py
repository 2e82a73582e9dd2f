"""The homes that the release wrote open whole, and commands print the release's `--json` shapes and values."""

import shutil

import pytest

from tests.released.interfaces import load_snapshot
from tests.released.outputs import SCENARIOS, compare_outputs, compare_shapes, compare_values, run_scenario


@pytest.mark.parametrize("name", SCENARIOS)
def test_outputs_match_release(name, tmp_path):
    if name == "shared" and not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    differences = compare_outputs(load_snapshot(f"{name}.outputs"), run_scenario(name, tmp_path))
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ([{"id": "a", "added": 1}], []),
        ([{"uri": "a"}], ["$[].id is missing"]),
        ([{"id": 1}], ["$[].id is number, expected string"]),
        ([{"id": None}], ["$[].id is null, expected string"]),
    ],
)
def test_compare_shapes_allows_only_added_keys(output, expected):
    assert list(compare_shapes({"$": "array", "$[].id": "string"}, output)) == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ({"ids": [1], "time": 5, "added": 1}, []),
        ({"ids": [2]}, ["$.ids[0] is 2, expected 1"]),
        ({"ids": []}, ["$.ids is [], expected [1]"]),
    ],
)
def test_compare_values_allows_only_added_keys(output, expected):
    assert list(compare_values({"ids": [1], "time": "<any>"}, output)) == expected
