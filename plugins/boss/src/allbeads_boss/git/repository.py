"""git plumbing for the exchange. It never modifies a file or index entry that the caller did not name."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Unpack, override

from allbeads.credentials import git_environment
from allbeads.errors import AbError
from allbeads.git import CommandOptions, Git, GitError
from allbeads.host import Host
from allbeads.process import ProcessResult

REMOTE_ERROR_HINT = "Check the remote and `ab whoami`."
COMMIT_MESSAGE = "Update beads\n"

_REGULAR_FILE_MODES = (b"100644", b"100755")
_UNSAFE_PATH_SEGMENTS = frozenset({"", ".", "..", ".git"})
_DEFAULT_IDENTITY = frozendict({"NAME": "AllBeads Sheriff", "EMAIL": "sheriff@localhost"})
_TRANSFER_COMMANDS = ("fetch", "push", "cat-file")
"""In a partial clone, `cat-file` fetches missing blobs."""
_TRANSFER_TIMEOUT_FACTOR = 10


class ExchangeError(GitError):
    """A git operation failed during an exchange with a remote."""

    code = "git"


class GitSession:
    """What concurrent exchanges share: the timeout, a cancellation check, and each context's git environment."""

    def __init__(self, host: Host, check_cancelled: Callable[[], None] = lambda: None) -> None:
        self.host = host
        self.check_cancelled = check_cancelled
        self.timeout: float = host.settings.values["sheriff"]["git_timeout"]
        self._environments: dict[str, dict[str, str] | AbError] = {}
        self._locks: dict[str, Lock] = {}

    def get_environment(self, context: str) -> dict[str, str]:
        """Return the context's environment. The result or error is cached, since it may run a token command."""
        with self._locks.setdefault(context, Lock()):
            if context not in self._environments:
                try:
                    self._environments[context] = git_environment(self.host, context)
                except AbError as error:
                    self._environments[context] = error
        environment = self._environments[context]
        if isinstance(environment, AbError):
            raise environment
        return environment


class Repository(Git):
    """A git runner for a managed clone, which is hardened, or a checkout, where the user's hooks and config apply."""

    def __init__(self, session: GitSession, context: str, path: str, *, is_managed: bool) -> None:
        super().__init__(
            path,
            {},
            partial(session.get_environment, context),
            timeout=session.timeout,
            hardened=is_managed,
            allow_drivers=True,
            allow_maintenance=True,
            error_hint=REMOTE_ERROR_HINT,
        )
        self.is_managed = is_managed
        self.transfer_timeout = session.timeout * _TRANSFER_TIMEOUT_FACTOR
        self._session = session
        self._context = context

    @override
    def build_error(self, command: str, result: ProcessResult) -> AbError:
        error = super().build_error(command, result)
        return ExchangeError(error.message, error.hint)

    @override
    def run(self, *args: str, **options: Unpack[CommandOptions]) -> ProcessResult:
        """Run git with the context's credentials, which any command may need in a partial clone."""
        self._session.check_cancelled()
        options["network"] = True
        if args[0] in _TRANSFER_COMMANDS:
            options.setdefault("timeout", self.transfer_timeout)
        # A killed git leaves lock files, and only those in a managed clone may be removed afterwards.
        if self.is_managed or args[0] in (*_TRANSFER_COMMANDS, "ls-remote"):
            options["checkpoint"] = self._session.check_cancelled
        return super().run(*args, **options)

    def fetch_branch(self, remote: str, branch: str, *extra_flags: str, depth: int = 1) -> None:
        """Update the remote-tracking ref of `branch`. `depth` applies only to a managed clone."""
        flags = [*extra_flags, "-q", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"]
        if self.is_managed:
            flags.append(f"--depth={depth}")
        self.run_checked("fetch", *flags, remote, f"+refs/heads/{branch}:refs/remotes/{remote}/{branch}")

    def list_blobs(self, commit: str | None, directories: Sequence[str]) -> dict[str, str]:
        """Return the blob id of each regular file under `directories`, by path.

        Symbolic links and paths that could escape the working tree are omitted.
        """
        if commit is None:
            return {}
        blob_ids = {}
        for entry in self.run_checked("ls-tree", "-rz", commit, "--", *directories).out.split(b"\0"):
            metadata, _, raw_path = entry.partition(b"\t")
            path = os.fsdecode(raw_path)
            if metadata.startswith(_REGULAR_FILE_MODES) and _UNSAFE_PATH_SEGMENTS.isdisjoint(path.lower().split("/")):
                blob_ids[path] = metadata.split()[2].decode()
        return blob_ids

    def read_blobs(self, blob_ids: Iterable[str]) -> dict[str, bytes]:
        """Return the contents of each blob, by id."""
        unique_ids = list(dict.fromkeys(blob_ids))
        if not unique_ids:
            return {}
        output = self.run_checked("cat-file", "--batch", stdin="\n".join(unique_ids).encode() + b"\n").out
        contents = {}
        offset = 0
        for blob_id in unique_ids:
            start = output.index(b"\n", offset) + 1
            header = output[offset:start].split()  # id, type and size
            if header[1] != b"blob":
                raise ExchangeError(f"The object {blob_id} is missing from {self.cwd}.", "Run `git fsck` there.")
            end = start + int(header[2])
            contents[blob_id] = output[start:end]
            offset = end + 1
        return contents

    def write_blobs(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """Store each file's contents, and return the blob ids by path. In a checkout, git's filters apply."""
        blob_ids = {}
        for path, data in files.items():
            flags = [] if self.is_managed else [f"--path={path}"]
            blob_ids[path] = self.get_output("hash-object", "-w", "--stdin", *flags, stdin=data)
        return blob_ids

    def write_tree(self, commit: str | None, blob_ids: Mapping[str, str]) -> str:
        """Return the tree of `commit` with `blob_ids` applied as in `stage_blobs`. It uses a temporary index."""
        with TemporaryDirectory(prefix="allbeads-index-") as directory:
            env = {"GIT_INDEX_FILE": os.path.join(directory, "index")}
            self.run_checked("read-tree", "--no-sparse-checkout", commit or "--empty", env=env)
            self.stage_blobs(blob_ids, env)
            return self.get_output("write-tree", "--missing-ok", env=env)

    def stage_blobs(self, blob_ids: Mapping[str, str], env: Mapping[str, str] = frozendict()) -> None:
        """Set the index entry of each path. An empty blob id removes the entry."""
        entries = b"".join(
            b"100644 %b\t%b\0" % (blob_id.encode(), os.fsencode(path)) for path, blob_id in blob_ids.items() if blob_id
        )
        self.run_checked("update-index", "-z", "--add", "--index-info", stdin=entries, env=env)
        if removed_paths := [path for path, blob_id in blob_ids.items() if not blob_id]:
            self.run_checked("update-index", "--force-remove", "--", *removed_paths, env=env)

    def create_commit(self, tree: str, parents: Iterable[str | None]) -> str:
        """Create a commit without moving any ref, and return its id. Parents that are None are ignored."""
        flags = [flag for parent in parents if parent for flag in ("-p", parent)]
        return self.get_output("commit-tree", tree, *flags, stdin=COMMIT_MESSAGE.encode(), env=self._identity_env)

    @cached_property
    def _identity_env(self) -> dict[str, str]:
        # A managed clone ignores git's global author, which may be the identity of another context.
        if not self.is_managed and self.has_author_identity():
            return {}
        identity = dict(_DEFAULT_IDENTITY)
        if context := self._session.host.settings.contexts.get(self._context):
            identity |= {key.upper(): value for key, value in context.settings["git"].items() if value}
        return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
