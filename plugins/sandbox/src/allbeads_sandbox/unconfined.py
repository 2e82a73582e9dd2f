"""The sandbox named `none`, for a user who has opted out of isolation."""

import os

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.sandboxes import Launch, Sandbox, Walls
from allbeads_sandbox.toolchains import Toolchains
from allbeads_sandbox.watchdog import wrap_with_watchdog


class Unconfined:
    """Runs a program without restricting its access."""

    name = "none"
    isolates = False

    def __init__(self, host: Host) -> None:
        self._host = host

    def check(self) -> None:
        """Do nothing, since this sandbox has no requirements."""

    def wrap(self, launch: Launch, walls: Walls) -> Launch:
        """Return the command that runs `launch` under the watchdog, with `walls.home` as its home directory."""
        toolchains = Toolchains(self._host, launch.env.get("PATH", os.defpath), untrusted_paths=(), secret_paths=())
        env = {**toolchains.env, "HOME": walls.home, **launch.env}
        return Launch(wrap_with_watchdog(list(launch.argv)), env, launch.cwd)


@hookimpl
def ab_sandboxes(host: Host) -> list[Sandbox]:
    """Return the `none` sandbox."""
    return [Unconfined(host)]
