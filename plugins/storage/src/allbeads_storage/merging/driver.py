"""The git merge driver that runs `ab merge`, and its installation. Only files inside `.git` are changed."""

import os
import re
import shlex
from typing import NamedTuple, TypedDict

from allbeads.files import read_file, replace_file
from allbeads.process import get_allbeads_command
from allbeads_storage.jsonl.reader import MAX_STORE_BYTES
from allbeads_storage.merging.stores import merge
from allbeads_storage.merging.target import TargetStore

_MERGE_ATTRIBUTE = b" merge=allbeads"
# Without this, a driver that fails or was uninstalled would leave only our side in the file, with no markers.
_FALLBACK_COMMAND = "git merge-file --diff3 -L ours -L base -L theirs %A %O %B"


class FileMergeReport(TypedDict):
    """The merged file, and a sentence for each conflict that was resolved."""

    file: str
    notes: list[str]


class DriverStatus(TypedDict):
    """Whether the driver is installed for a store. `other_driver` is the one that the repository itself names."""

    file: str
    installed: bool
    attributes: str
    other_driver: str | None


class _AttributesFile(NamedTuple):
    """`.git/info/attributes`: the line that selects the driver for one store, and the file's other lines."""

    path: str
    driver_line: bytes
    other_lines: list[bytes]


def merge_files(base: str, ours: str, theirs: str) -> FileMergeReport:
    """Merge three files and write the result to `ours`, as git requires of a driver."""
    versions = [b"" if path == os.devnull else read_file(path, MAX_STORE_BYTES) for path in (base, ours, theirs)]
    merged = merge(*versions)
    replace_file(ours, merged.data)
    return {"file": ours, "notes": merged.notes}


def install_driver(target: TargetStore) -> DriverStatus:
    """Configure the driver in the store's clone."""
    target.require_jsonl()
    attributes = _read_attributes(target)
    previous_driver = _get_active_driver(target)
    program = shlex.join(get_allbeads_command()).replace("%", "%%")
    command = f"{program} merge %O %A %B || {_FALLBACK_COMMAND}"
    target.git.run_checked("config", "--local", "merge.allbeads.name", "AllBeads: bead by bead")
    target.git.run_checked("config", "--local", "merge.allbeads.driver", command)
    os.makedirs(os.path.dirname(attributes.path), exist_ok=True)
    # The last line of this file takes precedence over every .gitattributes.
    replace_file(attributes.path, _join_lines([*attributes.other_lines, attributes.driver_line]), mode=0o666)
    return _get_status(target, attributes.path, None if previous_driver == "allbeads" else previous_driver)


def remove_driver(target: TargetStore) -> DriverStatus:
    """Remove the driver's attribute for this store, and its config unless another store uses it."""
    attributes = _read_attributes(target)
    if os.path.exists(attributes.path):
        replace_file(attributes.path, _join_lines(attributes.other_lines))
    is_still_used = any(line.rstrip().endswith(_MERGE_ATTRIBUTE) for line in attributes.other_lines)
    if not is_still_used and target.git.run("config", "--local", "--get-regexp", r"^merge\.allbeads\.").out:
        target.git.run_checked("config", "--local", "--remove-section", "merge.allbeads")
    return _get_status(target, attributes.path, _get_active_driver(target))


def _get_status(target: TargetStore, attributes_path: str, other_driver: str | None) -> DriverStatus:
    is_installed = _get_active_driver(target) == "allbeads"
    return {"file": target.path, "installed": is_installed, "attributes": attributes_path, "other_driver": other_driver}


def _read_attributes(target: TargetStore) -> _AttributesFile:
    directory, name = os.path.split(target.path)
    path = os.path.normpath(
        os.path.join(directory, target.git.get_output("rev-parse", "--git-path", "info/attributes"))
    )
    pattern = re.sub(r"[\\*?\[]", r"\\\g<0>", f"/{target.git.get_output('rev-parse', '--show-prefix')}{name}")
    if re.search(r'[\s"]', pattern):
        pattern = '"' + re.sub(r'[\\"]', r"\\\g<0>", pattern).replace("\n", r"\n") + '"'
    driver_line = os.fsencode(pattern) + _MERGE_ATTRIBUTE
    data = read_file(path) if os.path.exists(path) else b""
    lines = data.removesuffix(b"\n").split(b"\n") if data else []
    return _AttributesFile(path, driver_line, [line for line in lines if line.rstrip() != driver_line])


def _join_lines(lines: list[bytes]) -> bytes:
    return b"".join(line + b"\n" for line in lines)


def _get_active_driver(target: TargetStore) -> str | None:
    value = target.git.get_output("check-attr", "-z", "merge", "--", os.path.basename(target.path)).split("\0")[2]
    return None if value in ("unspecified", "set") else value
