"""A simulated user who runs `ab`, in the test process or in a subprocess."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple, cast

from allbeads.cli.dispatch import Invocation
from allbeads.host import Host
from allbeads.screen import Screen
lazy from allbeads.records import BeadRecord


class Result(NamedTuple):
    """The exit code, stdout and stderr of a command."""

    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        """The value parsed from stdout."""
        return json.loads(self.out)


class User:
    """A user with an isolated home directory. Modify `env` and `cwd` to affect later commands."""

    def __init__(self, home: Path) -> None:
        self.home = self.cwd = home
        home.mkdir(parents=True, exist_ok=True)
        self.env = {
            "HOME": str(home),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
            "USER": "tester",
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "AB_DEBUG": "1",
        }
        if "PYTHONPATH" in os.environ:  # so that `spawn` finds the plugins that `run` does
            self.env["PYTHONPATH"] = os.environ["PYTHONPATH"]

    def host(self) -> Host:
        """Return a new host for the current `env` and `cwd`, whose output is captured."""
        return Host(self.env, str(self.cwd), Screen(io.StringIO(), io.StringIO()))

    def run(self, *args: object) -> Result:
        """Run `ab` in this process."""
        out, err = io.StringIO(), io.StringIO()
        code = Invocation(Host(self.env, str(self.cwd), Screen(out, err)), [str(argument) for argument in args]).run()
        return Result(code, out.getvalue(), err.getvalue())

    def json(self, *args: object) -> Any:
        """Run `ab --json` in this process, and return the parsed result. Raise AssertionError if it fails."""
        result = self.run("--json", *args)
        if result.code:
            raise AssertionError(f"ab {args} exited with {result.code}: {result.out}{result.err}")
        return result.json

    def start(self, *args: object) -> subprocess.Popen[str]:
        """Start `ab` in a subprocess, with pipes for stdin, stdout and stderr."""
        argv = [sys.executable, "-P", "-m", "allbeads", *map(str, args)]
        pipe = subprocess.PIPE
        return subprocess.Popen(argv, env=self.env, cwd=self.cwd, stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    def spawn(self, *args: object, stdin: str = "", timeout: float = 120) -> Result:
        """Run `ab` in a subprocess, and wait up to `timeout` seconds for it to exit."""
        with self.start(*args) as child:
            try:
                out, err = child.communicate(stdin, timeout)
            finally:
                child.kill()
        return Result(child.returncode, out, err)

    def write_config(self, text: str) -> Path:
        """Replace the config file with `text`, and return its path."""
        path = Path(self.host().paths.config)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def write_store(self, name: str, *beads: BeadRecord) -> Path:
        """Write `beads` to the JSONL store of the repository `~/NAME`, and return the file's path."""
        path = self.home / name / ".beads" / "issues.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in beads))
        return path

    def add_rig(self, name: str, *beads: BeadRecord, context: str = "work") -> Path:
        """Call `write_store`, and register the repository as a rig in `context`."""
        path = self.write_store(name, *beads)
        self.json("rig", "add", self.home / name, "--context", context)
        return path


def bead(bead_id: str, *edges: str | tuple[str, str], **fields: Any) -> BeadRecord:
    """Return a bead as bd stores it. Each edge is the id of a blocker, or a pair of an edge type and a target."""
    timestamp = "2026-01-01T00:00:00Z"
    record: dict[str, Any] = {
        "id": bead_id,
        "title": f"Title of {bead_id}",
        "status": "open",
        "priority": 2,
        "issue_type": "task",
    }
    record |= {"created_at": timestamp, "updated_at": timestamp, **fields}
    if record["status"] == "closed":
        record.setdefault("closed_at", timestamp)
    if edges:
        typed_edges = [("blocks", edge) if isinstance(edge, str) else edge for edge in edges]
        record["dependencies"] = [
            {"issue_id": bead_id, "depends_on_id": target, "type": kind, "created_at": timestamp}
            for kind, target in typed_edges
        ]
    return cast("BeadRecord", record)
