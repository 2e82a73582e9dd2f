"""Runs a scenario on a restored home, and compares its `--json` outputs with those of the release.

A snapshot has one entry for each command. `shape` maps each path in the output to its JSON types. For commands that
read stored data, `values` is the output itself, with `ANY` in place of what varies between runs or is a message for
people, which may be reworded.
"""

import json
import re
import shlex
from contextlib import nullcontext

from tests.released import scenarios, server_scenario
from tests.released.archive import load_fixture
from tests.released.homes import restore_home
from tests.released.redis_server import start_redis

SCENARIOS = {  # name: (fixture, function)
    "graph": ("graph", scenarios.use_graph),
    "servers": ("graph", server_scenario.use_servers),
    "runs": ("runs", scenarios.use_runs),
    "boss": ("boss", scenarios.use_boss),
    "roles": ("roles", scenarios.use_roles),
    "mirror": ("mirror", scenarios.use_mirror),
    "shared": ("shared", scenarios.use_shared),
}
ANY = "<any>"
JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
# Keys whose values are messages, or depend on the speed of the machine or on the calendar.
VARIABLE_KEYS = {"hint", "period", "periods"}


class Recorder:
    """Runs commands and keeps their outputs. `{}` in a command stands for an argument that varies between runs."""

    def __init__(self, archive):
        self.archive, self.user, self.entries = archive, archive.user, {}

    def record_shape(self, command, *arguments, spawn=False):
        words = shlex.split(command.format(*map(shlex.quote, map(str, arguments))))
        result = (self.user.spawn if spawn else self.user.run)("--json", *words)
        assert result.out, f"ab {command}: {result.err}"
        return self.record_response(command, result.code, result.out)

    def record_response(self, request, exit_code, json_text):
        output = json.loads(self.archive.encode(json_text))
        self.entries[f"{len(self.entries) + 1} {request}"] = {"exit_code": exit_code, "output": output}
        return json.loads(json_text)

    def record_values(self, command, *arguments, spawn=False):
        output = self.record_shape(command, *arguments, spawn=spawn)
        next(reversed(self.entries.values()))["compare_values"] = True
        return output

    def record_shapes(self, script):
        for command in script.strip().splitlines():
            self.record_shape(command.strip())

    def record_all_values(self, script):
        for command in script.strip().splitlines():
            self.record_values(command.strip())


def run_scenario(name, directory, *, age_seconds=300):
    fixture_name, use_home = SCENARIOS[name]
    directory.mkdir(exist_ok=True)
    with start_redis(directory) if name == "shared" else nullcontext() as redis_url:
        archive = restore_home(fixture_name, directory / "home", redis_url=redis_url, age_seconds=age_seconds)
        recorder = Recorder(archive)
        use_home(recorder, recorder.user)
    return recorder.entries


def describe_shape(value, path="$", shape=None):
    """Map each path in `value` to the set of its JSON types. All elements of an array share one path."""
    shape = {} if shape is None else shape
    shape.setdefault(path, set()).add(JSON_TYPES.get(type(value), "null"))
    if isinstance(value, dict):
        for key, child in value.items():
            describe_shape(child, f"{path}.{key}", shape)
    elif isinstance(value, list):
        for child in value:
            describe_shape(child, f"{path}[]", shape)
    return shape


def mask_variable_values(first, second, fixture_text, key=None):
    """Return `first` with `ANY` for each value that differs in `second`, and for each message and date."""
    if isinstance(first, dict) and isinstance(second, dict):
        return {
            key: ANY if key in VARIABLE_KEYS else mask_variable_values(value, second[key], fixture_text, key)
            for key, value in first.items()
            if key in second
        }
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return [mask_variable_values(*pair, fixture_text) for pair in zip(first, second, strict=True)]
    is_generated_text = isinstance(first, str) and re.search(r"\s|^\d{4}-[W\d-]+$", first)
    if is_generated_text and key != "command" and not all(line in fixture_text for line in first.splitlines()):
        return ANY
    return first if first == second else ANY


def merge_recordings(name, first, second):
    fixture = load_fixture(SCENARIOS[name][0])
    lines = [line for lines in fixture["files"].values() for line in lines] + [str(fixture.get("redis"))]
    fixture_text = re.sub(r"\\u([0-9a-f]{4})", lambda match: chr(int(match[1], 16)), "\n".join(lines))
    snapshot = {}
    for label, entry in first.items():
        output, other_output = entry["output"], second[label]["output"]
        assert entry["exit_code"] == second[label]["exit_code"], label
        shape, other_shape = describe_shape(output), describe_shape(other_output)
        snapshot[label] = {
            "exit_code": entry["exit_code"],
            "shape": {path: "|".join(sorted(shape[path] | other_shape[path])) for path in shape if path in other_shape},
        }
        if entry.get("compare_values"):
            snapshot[label]["values"] = mask_variable_values(output, other_output, fixture_text)
    return snapshot


def compare_shapes(expected, output):
    """Yield each path that `output` lacks, or at which it has another type. A released null allows any type."""
    actual = describe_shape(output)
    for path, type_names in expected.items():
        types = set(type_names.split("|"))
        if path not in actual:
            yield f"{path} is missing"
        elif types != {"null"} and (actual[path] == {"null"} or not actual[path] <= types):
            yield f"{path} is {'|'.join(sorted(actual[path]))}, expected {type_names}"


def compare_values(expected, actual, path="$"):
    """Yield each difference between the values, except keys that only `actual` has."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            yield from compare_values(value, actual.get(key), f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from compare_values(*pair, f"{path}[{index}]")
    elif isinstance(expected, float) and isinstance(actual, int | float):
        if abs(expected - actual) > 1e-4:
            yield f"{path} is {actual}, expected {expected}"
    elif expected not in (ANY, actual):
        yield f"{path} is {actual!r}, expected {expected!r}"


def compare_outputs(snapshot, entries):
    """Return one line for each difference from the release."""
    differences = []
    for label, expected in snapshot.items():
        actual = entries[label]
        if actual["exit_code"] != expected["exit_code"]:
            problems = [f"exit code {actual['exit_code']}, expected {expected['exit_code']}: {actual['output']}"]
        else:
            problems = [
                *compare_shapes(expected["shape"], actual["output"]),
                *compare_values(expected.get("values", ANY), actual["output"]),
            ]
        differences += [f"command {label}: {problem}" for problem in problems]
    return differences
