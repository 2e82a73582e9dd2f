"""Runs the bd program on one store, one call at a time."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from allbeads.errors import StoreError
from allbeads.files import compute_short_hash, file_lock, private_folder
from allbeads.host import Host
from allbeads.model import JsonValue, Rig
from allbeads_storage.beads_directory import BeadsDirectory
from allbeads_storage.discovery import TRUST_HINT
lazy from allbeads.identity import environment
lazy from allbeads.process import run

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
# If these were inherited from a shell in one repository, every rig would use that repository's database.
_STORE_VARIABLES = ("BEADS_DB", "BD_DB", "BEADS_DOLT_SERVER_DATABASE", "BEADS_DOLT_DATA_DIR", "BD_JSON_ENVELOPE")


class BdClient:
    """The environment, trust check and lock for running bd on one store."""

    def __init__(self, host: Host, rig: Rig, directory: BeadsDirectory) -> None:
        self._host = host
        self._rig = rig
        self._directory = directory
        store_hash = compute_short_hash(os.path.realpath(directory.path))
        self.cache_directory = os.path.join(host.paths.cache, "dolt", store_hash)
        self.timeout: float = host.settings.values["storage"]["bd_timeout"]

    @cached_property
    def env(self) -> dict[str, str]:
        """The context's environment, pointed at this store."""
        env = environment(self._host, self._rig.context)
        for name in _STORE_VARIABLES:
            if env.get(name) == self._host.env.get(name):
                env.pop(name, None)
        return env | {"BEADS_DIR": self._directory.path, "BD_DISABLE_METRICS": "1"}

    def require_trust(self) -> None:
        """Raise StoreError unless bd may run. A repository's files can make bd send credentials to any host."""
        if self._rig.trust == "untrusted":
            raise StoreError("bd is not run in a rig that is not trusted.", TRUST_HINT)
        if self._rig.trust == "found" and self._may_contact_remote_host():
            raise StoreError(
                f"bd was not run, since the files in {self._directory.path} may send it to another machine.",
                "If you trust the repository, register it with `ab rig add`.",
            )

    @contextmanager
    def open_session(
        self, checkpoint: Callable[[], None] = lambda: None, lock_timeout_factor: int = 1
    ) -> Iterator[BdSession]:
        """Lock the store against other `ab` processes, since concurrent calls deadlock in embedded Dolt.

        The wait for the lock is limited to `lock_timeout_factor` times `timeout`. `checkpoint` raises to cancel.
        """
        self.require_trust()
        private_folder(self.cache_directory)
        with file_lock(self._directory.path, lock_timeout_factor * self.timeout, checkpoint):
            program = self._host.settings.values["storage"]["bd"]
            if os.sep in program:
                program = self._host.paths.expand(program, self._host.paths.home)
            yield BdSession(program, self.env, os.path.dirname(self._directory.path), self.timeout, checkpoint)

    def _may_contact_remote_host(self) -> bool:
        settings = [*self._directory.metadata.items(), *self._directory.settings]
        values = [value for key, value in settings if re.search("host|socket|command|plugin|dsn", key, re.IGNORECASE)]
        return ".env" in self._directory.entry_names or any(value and value not in LOOPBACK_HOSTS for value in values)


class BdSession:
    """Runs bd commands while the store's lock is held. They share one deadline."""

    def __init__(
        self, program: str, env: Mapping[str, str], cwd: str, timeout: float, checkpoint: Callable[[], None]
    ) -> None:
        self._program = program
        self._env = env
        self._cwd = cwd
        self._deadline = time.monotonic() + timeout
        self._checkpoint = checkpoint

    def reset_deadline(self, timeout: float) -> None:
        """Move the deadline to `timeout` seconds from now."""
        self._deadline = time.monotonic() + timeout

    def run_command(self, *args: str, stdin: bytes = b"") -> bytes:
        """Run bd and return its stdout. Raise StoreError if it fails."""
        timeout = self._deadline - time.monotonic()
        argv = [self._program, *args]
        try:
            result = run(argv, env=self._env, cwd=self._cwd, timeout=timeout, stdin=stdin, checkpoint=self._checkpoint)
        except OSError as error:
            raise StoreError(f"{self._program} could not be run: {error.strerror}.", "Install bd again.") from None
        if result.code:
            raise StoreError(f"bd failed in {self._cwd}: {result.complaint}", "Run `bd doctor` there.")
        return result.out

    def run_json_command(self, *args: str, stdin: bytes = b"") -> JsonValue:
        """Run bd with `--json`, and return the decoded output without any version envelope."""
        output = self.run_command("--json", *args, stdin=stdin)
        try:
            value: JsonValue = json.loads(output)
        except ValueError:
            raise StoreError(f"bd printed no JSON in {self._cwd}: {output[:200]!r}", "Run `bd doctor` there.") from None
        if isinstance(value, Mapping) and value.keys() == {"schema_version", "data"}:
            return value["data"]
        return value
