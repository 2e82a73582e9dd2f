"""Detects a turn in which neither the agent nor its tools print output or use the CPU."""

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.agents import Nudger, Observation
from allbeads_nudgers.progress import has_made_progress


class SilenceNudger:
    """Nudges when the idle timeout expires."""

    name = "silence"
    trouble = "it has gone silent"

    def advise(self, seen: Observation) -> str | None:
        """Return advice if the agent has been idle for the whole timeout."""
        if seen.idle_seconds < seen.idle_timeout:
            return None
        return (
            f"Status check: nothing has happened for {seen.idle_timeout:g} s. Continue with your task. "
            "If a command hung, run it another way or with a timeout."
        )

    def has_recovered(self, seen: Observation) -> bool:
        """Return whether the agent has produced new work."""
        return has_made_progress(seen)


@hookimpl
def ab_nudgers(host: Host) -> list[Nudger]:
    """Register the `silence` nudger."""
    return [SilenceNudger()]
