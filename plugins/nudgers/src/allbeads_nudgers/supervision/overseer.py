"""The overseer that applies the installed nudgers to every agent turn."""

from collections.abc import AsyncIterable, Callable
from contextlib import suppress
from functools import partial

from allbeads.errors import ConfigError, suggest_spelling
from allbeads.hooks import Hooks, hookimpl
from allbeads.host import Host
from allbeads.protocols.agents import Assignment, Nudger, Outcome, Overseer, Work
from allbeads.records import AgentEvent
from allbeads_nudgers import MAX_IDLE_TIMEOUT, MIN_IDLE_TIMEOUT
from allbeads_nudgers.supervision.escalation import TurnSupervisor


def get_idle_timeout(host: Host) -> float:
    """Return the idle timeout in seconds, from $AB_IDLE_TIMEOUT or else the config.

    Raises:
        ConfigError: The variable is not a number in the allowed range.
    """
    text = host.env.get("AB_IDLE_TIMEOUT", "").strip()
    if not text:
        return float(host.settings.values["nudgers"]["idle_timeout"])
    with suppress(ValueError):
        if MIN_IDLE_TIMEOUT <= float(text) <= MAX_IDLE_TIMEOUT:
            return float(text)
    hint = f"Set it to a number of seconds from {MIN_IDLE_TIMEOUT} to {MAX_IDLE_TIMEOUT}, or unset it."
    raise ConfigError(f"$AB_IDLE_TIMEOUT is `{text[:50]}`.", hint)


def load_enabled_nudgers(host: Host) -> list[Nudger]:
    """Return the installed nudgers that `nudgers.off` does not name, in the order in which they are consulted."""
    installed = host.plugins.collect(Hooks.ab_nudgers, host=host)
    installed_names = [nudger.name.lower() for nudger in installed]
    disabled_names = {name.strip().lower() for name in host.settings.values["nudgers"]["off"]}
    for name in sorted(disabled_names.difference(installed_names)):
        suggestion = suggest_spelling(name, installed_names)
        host.screen.warn(f"`nudgers.off` names `{name}`, which is not an installed nudger. {suggestion}".strip())
    enabled = [nudger for nudger in installed if nudger.name.lower() not in disabled_names]
    # `silence` is last, because any other nudger gives a more specific cause.
    return sorted(enabled, key=lambda nudger: nudger.name == "silence")


async def supervise_turn(
    host: Host,
    work: Work,
    assignment: Assignment,
    emit: Callable[[AgentEvent], None],
    nudges: AsyncIterable[str] | None,
) -> Outcome:
    """Run `work` under the enabled nudgers. The last three parameters are those of `Provider.work`."""
    supervisor = TurnSupervisor(host, load_enabled_nudgers(host), get_idle_timeout(host), work, assignment, emit)
    return await supervisor.run_turn(nudges)


@hookimpl
def ab_overseers(host: Host) -> list[Overseer]:
    """Register the `nudging` overseer."""
    return [Overseer("nudging", 50, lambda _provider, work: partial(supervise_turn, host, work))]
