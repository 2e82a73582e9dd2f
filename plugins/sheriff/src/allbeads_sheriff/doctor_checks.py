"""The `ab doctor` check of the Bosses and the daemon. It contacts no remote."""

from collections.abc import Iterator
from functools import partial

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.setup import Check, Finding
lazy from allbeads_boss.api import has_boss_layout, read_team, resolve_boss_rig
lazy from allbeads_sheriff.daemon.status import get_status, list_problems


def _check_sheriff(host: Host) -> Iterator[Finding]:
    boss_contexts = [context for context in host.contexts.values() if context.settings["boss"]]
    if not boss_contexts and not any(context.settings["sheriff"]["publish"] for context in host.contexts.values()):
        return
    contexts_without_layout = []
    reported_messages = set()
    for context in boss_contexts:
        try:
            if not has_boss_layout(resolve_boss_rig(host, context).rig):
                contexts_without_layout.append(context.name)
                continue
            team = read_team(host, context)
        except AbError as error:
            reported_messages.add(error.message)
            yield Finding("error", f"The Boss of `{context.name}` can't be read. {error.message}", error.hint)
            continue
        yield Finding("ok", f"{team.boss.rig.full_name} is a Boss of {len(team.members)} rig(s).")
        advisories = [(team.boss.rig.name, advisory, "") for advisory in team.advisories]
        for rig_name, message, hint in (*team.problems, *advisories):
            reported_messages.add(message)
            yield Finding("warning", f"{context.name}/{rig_name}: {message}", hint or "Correct the Boss's files.")
    if contexts_without_layout:
        yield Finding(
            "ok",
            f"No work flows through the `boss` of {', '.join(contexts_without_layout)}: it has no manifest, or is not "
            "fetched. `ab sheriff once` fetches it, and `ab boss init` makes a repository a Boss.",
        )

    status = get_status(host)
    if status["running"]:
        yield Finding("ok", f"The Sheriff is running, as process {status['pid']}.")
    elif not boss_contexts or len(contexts_without_layout) < len(boss_contexts):
        yield Finding("warning", "No Sheriff is running.", "Run `ab sheriff start`, or `ab sheriff install`.")
    for problem in list_problems(status):
        if problem["message"] not in reported_messages:
            subject = "/".join(filter(None, [problem["context"], problem["rig"]])) or "The Sheriff"
            yield Finding("warning", f"{subject}: {problem['message']}", problem["hint"] or "See `ab sheriff logs`.")


@hookimpl
def ab_doctor_checks(host: Host) -> list[Check]:
    """Return the `sheriff` check."""
    return [Check("sheriff", partial(_check_sheriff, host))]
