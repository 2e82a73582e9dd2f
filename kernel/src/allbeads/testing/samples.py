"""Helpers for calling a plugin's objects directly."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from allbeads.hooks import GROUPS
from allbeads.host import Host
from allbeads.model import Rig
from allbeads.protocols.gates import Submission
from allbeads.protocols.sandboxes import Launch, Workplace


def provided(host: Host, hook: str, name: str, /, **arguments: object) -> Any:
    """Return the object named `name` from `hook`, loading it through the installed entry points as `ab` does.

    Raises:
        LookupError: No installed plugin returns an object with that name.
    """
    entries = sorted(host.plugins.list_entries(GROUPS[hook]), key=lambda entry: entry.name != name)
    for entry in entries:
        for item in host.plugins.call_entry(hook, entry, host=host, **arguments):
            if item.name == name:
                return item
    raise LookupError(f"No plugin returns `{name}` from {hook}. After a change of entry points, install it again.")


class PlainWorkplace(NamedTuple):
    """A `Workplace` without a sandbox."""

    rig: Rig
    worktree: str
    home: str
    path: str
    """The value of PATH."""

    def aside(self, name: str) -> PlainWorkplace:
        """Return a copy with a separate HOME."""
        return self._replace(home=f"{self.home}-{name}")

    def launch(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] = {},
        cwd: str = ".",
        writable: Sequence[str] = (),
        readable: Sequence[str] = (),
    ) -> Launch:
        """Return a launch with a minimal environment. `writable` and `readable` are ignored."""
        os.makedirs(self.home, exist_ok=True)
        full_env = {"HOME": self.home, "PATH": self.path, "LANG": "C.UTF-8", **env}
        return Launch(argv, full_env, os.path.normpath(os.path.join(self.worktree, cwd)))


def submission(workplace: Workplace, files: Mapping[str, str], **fields: Any) -> Submission:
    """Write `files` (text by path) into the worktree, and return their `Submission`. `fields` override its fields."""
    for name, text in files.items():
        path = Path(workplace.worktree, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    lines = {name: list(enumerate(text.splitlines(), 1)) for name, text in files.items()}
    return Submission(workplace, list(files), lines, "Change some files", (), (), False)._replace(**fields)
