"""Sandboxes restrict what an agent, a setup command or a gate can read and write."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from allbeads.model import Rig


class Launch(NamedTuple):
    """The arguments for starting a process."""

    argv: Sequence[str]
    env: Mapping[str, str]
    """The complete environment. Pass secrets here, never in `argv`."""
    cwd: str


class Walls(NamedTuple):
    """The paths that a sandbox exposes in addition to the system's files. Each has the same path inside."""

    home: str
    """The writable directory that is used as HOME."""
    writable: Sequence[str]
    readable: Sequence[str]
    """Read-only paths. One that is inside a writable path is still read-only."""
    programs: Sequence[str]
    """Names or paths of programs whose installations must be readable, as must the toolchains on PATH."""
    secret: Sequence[str]
    """Paths to hide even inside a system directory or a toolchain, unless another field lists them."""


class Sandbox(Protocol):
    """A mechanism for confining processes."""

    @property
    def name(self) -> str:
        """The name that selects the sandbox, which is also the name of its entry point."""

    @property
    def isolates(self) -> bool:
        """Whether the sandbox enforces `Walls`."""

    def check(self) -> None:
        """Raise `AbError` if the sandbox cannot run on this machine."""

    def wrap(self, launch: Launch, walls: Walls) -> Launch:
        """Return a launch that runs `launch` confined to `walls`.

        No descendant may outlive the resulting process, or the thread that started it.
        """


class Workplace(Protocol):
    """A worktree together with its sandbox, as passed to providers and gates."""

    @property
    def rig(self) -> Rig:
        """The rig that the worktree belongs to."""

    @property
    def worktree(self) -> str:
        """The absolute path of the worktree."""

    @property
    def home(self) -> str:
        """The HOME directory. It persists for the whole run, so that a conversation can be resumed."""

    def aside(self, name: str) -> Workplace:
        """Return a read-only view of the worktree with a separate HOME, for a concurrent agent called `name`."""

    def launch(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] = {},
        cwd: str = ".",
        writable: Sequence[str] = (),
        readable: Sequence[str] = (),
    ) -> Launch:
        """Return the launch that runs `argv` in the sandbox.

        Args:
            argv: The program and its arguments.
            env: Variables to add to a minimal environment that contains no secret.
            cwd: The working directory, relative to the worktree.
            writable: Additional writable paths.
            readable: Additional read-only paths.
        """
