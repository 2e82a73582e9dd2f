"""The locations of AllBeads' files, and helpers for reading, replacing, locking and caching files."""

import json
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple
lazy import fcntl
lazy import re
lazy from zlib import adler32, crc32

from allbeads.errors import AbError, TimedOutError


class Paths(NamedTuple):
    """The user's AllBeads locations, following the XDG Base Directory specification."""

    home: str
    config: str
    """The path of the config file."""
    cache: str
    """The directory for data that may be deleted at any time."""
    state: str
    """The directory for durable state."""

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Paths:
        """Derive the paths from HOME and the XDG variables in `env`."""
        home = env.get("HOME") or os.path.expanduser("~")

        def get_directory(variable: str, default: str) -> str:
            override = env.get(variable, "")
            return os.path.join(override if os.path.isabs(override) else os.path.join(home, default), "allbeads")

        config = os.path.join(get_directory("XDG_CONFIG_HOME", ".config"), "config.toml")
        return cls(
            home, config, get_directory("XDG_CACHE_HOME", ".cache"), get_directory("XDG_STATE_HOME", ".local/state")
        )

    def expand(self, path: str, relative_to: str) -> str:
        """Return `path` as an absolute path, expanding `~` and resolving it against the directory `relative_to`."""
        if path == "~" or path.startswith("~/"):
            path = self.home + path[1:]
        return os.path.normpath(os.path.join(relative_to, path))

    def shorten(self, path: str) -> str:
        """Return `path` with the home directory abbreviated to `~`."""
        return "~" + path.removeprefix(self.home) if path.startswith(self.home + "/") else path


def private_folder(path: str) -> str:
    """Create the directory `path` and any missing parents with mode 0700, and return `path`."""
    if not os.path.isdir(path):
        private_folder(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
    return path


def read_file(path: str, limit: int = 16 << 20) -> bytes:
    """Return the content of a regular file. Raise AbError for a pipe, a device or a file of over `limit` bytes."""
    with open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise AbError(f"{path} is not a regular file.", "Restore the file, for instance from git.")
        if status.st_size > limit:
            raise AbError(f"{path} is larger than the limit of {limit >> 20} MiB.", "Make the file smaller.")
        return file.readall()


def read_text(path: str) -> str:
    """Return the content of a UTF-8 file without its byte-order mark. Raise AbError for another encoding."""
    try:
        return read_file(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise AbError(f"{path} is not UTF-8 text.", "Save it again as UTF-8.") from None


def replace_file(
    path: str, data: bytes, *, mode: int = 0o600, durable: bool = True, before_rename: Callable[[], None] = lambda: None
) -> None:
    """Atomically replace the content of a file. If `path` is a symlink, its target is replaced.

    Args:
        path: The file to replace or create.
        data: The new content.
        mode: The permissions of a new file. An existing file keeps its own.
        durable: Whether to sync the file and its directory to disk.
        before_rename: Called just before the rename. If it raises, the file is left unchanged.
    """
    path = os.path.realpath(path)
    directory, name = os.path.split(path)
    temporary_path = os.path.join(directory, f".{name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(path).st_mode))
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        before_rename()
        os.replace(temporary_path, path)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary_path)
        if isinstance(error, OSError):
            error.filename = path
        raise
    if durable:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def file_lock(path: str, timeout: float, checkpoint: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold an exclusive `flock` on a file or directory. A missing file is created.

    `checkpoint` is called while waiting, and may raise to cancel. The filelock package is not used because importing it
    would add a third to a write command's time.

    Raises:
        TimedOutError: The lock was not acquired within `timeout` seconds.
    """
    descriptor = os.open(path, os.O_RDONLY if os.path.isdir(path) else os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        started = time.monotonic()
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            elapsed = time.monotonic() - started
            if elapsed > timeout:
                raise TimedOutError(
                    f"Another process has held {path} for {timeout:g} s.", "Try again once it has finished."
                )
            checkpoint()
            time.sleep(min(0.002 + elapsed / 20, 0.05))
        yield
    finally:
        os.close(descriptor)


def is_file_locked(path: str) -> bool:
    """Return whether `file_lock` is held on `path`. Concurrent calls of this function do not affect each other."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def get_stat_signature(paths: Iterable[str]) -> list[int]:
    """Return the ctime in nanoseconds, the size and the inode of each path as a flat list. A missing path has zeros."""
    signature: list[int] = []
    for path in paths:
        try:
            status = os.stat(path)
            signature += (status.st_ctime_ns, status.st_size, status.st_ino)
        except OSError:
            signature += (0, 0, 0)
    return signature


def load_or_compute_cached[T](
    path: str, key: object, compute: Callable[[], T], is_valid: Callable[[T], bool] = lambda _: True
) -> T:
    """Return the value cached in the JSON file `path`, if it was saved with `key` and passes `is_valid`.

    Otherwise return the result of `compute`, and cache it if the file is writable. `key` and the value must survive a
    JSON round trip, in which tuples become lists.
    """
    with suppress(OSError, ValueError, LookupError, TypeError, AbError):
        cached = json.loads(read_file(path))
        value: T = cached["value"]
        if cached["key"] == key and is_valid(value):
            return value
    value = compute()
    with suppress(OSError):
        private_folder(os.path.dirname(path))
        replace_file(path, json.dumps({"key": key, "value": value}).encode(), durable=False)
    return value


def compute_short_hash(text: str) -> str:
    """Return a non-cryptographic hash of `text` in 16 hex digits, for cache keys and file names."""
    # Two checksums instead of a digest, because importing hashlib takes 3 ms.
    data = os.fsencode(text)
    return f"{crc32(data):08x}{adler32(data):08x}"


def build_safe_filename(bead_id: str) -> str:
    """Return `bead_id` if it is safe as a file name, and otherwise a name derived from its hash."""
    return bead_id if re.fullmatch(r"\w[\w.-]{0,99}", bead_id, re.ASCII) else f"bead-{compute_short_hash(bead_id)}"
