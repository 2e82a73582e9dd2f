"""The Sheriff's `external` phase, which syncs the trackers."""

from allbeads.errors import AbError, HeldError
from allbeads.hooks import hookimpl
from allbeads.model import Context
from allbeads.protocols.sheriff import Cycle, Phase
from allbeads_mirror.sources import load_sources
lazy from allbeads.protocols.sources import Source
lazy from allbeads_mirror.engine.context_sync import sync_context
lazy from allbeads_mirror.engine.session import SyncOptions, get_setting
lazy from allbeads_mirror.state import open_state
lazy from allbeads_mirror.webhooks import WebhookListener

_PHASE_NAME = "external"


@hookimpl
def ab_sheriff_phases() -> list[Phase]:
    """Return the phase that syncs the trackers."""
    return [Phase(_PHASE_NAME, 40, _run_phase)]


async def _run_phase(cycle: Cycle) -> None:
    """Sync every source or, in an extra cycle, only those that have sent a webhook."""
    context_sources: list[tuple[Context, list[Source]]] = []
    for context in cycle.host.contexts.values():
        try:
            if sources := load_sources(cycle.host, context):
                context_sources.append((context, sources))
        except AbError as error:
            cycle.failed(context.name, "", error.message, error.hint)
    if not context_sources and _PHASE_NAME not in cycle.memory:
        return
    listener: WebhookListener = cycle.memory.setdefault(_PHASE_NAME, WebhookListener())
    if cycle.goes_on and not cycle.dry_run:
        listener.update_ports(
            cycle, [(context.name, source) for context, sources in context_sources for source in sources]
        )
    for context, sources in context_sources:
        try:
            await _sync_due_sources(cycle, context, sources, listener.pop_notified_sources(context.name))
        except HeldError:
            continue  # the user is running a sync
        except AbError as error:
            cycle.failed(context.name, "", error.message, error.hint)


async def _sync_due_sources(cycle: Cycle, context: Context, sources: list[Source], notified_names: set[str]) -> None:
    with open_state(cycle.host, context.name, in_memory=True) as state:
        progress_by_name = {source.name: state.get_progress(source.name) for source in sources}
    source_options = {}
    problems = []
    for source in sources:
        mode = get_setting(source, "sheriff")
        progress = progress_by_name[source.name]
        if mode == "off":
            continue
        if cycle.polls or source.name in notified_names:
            may_push = mode == "sync" or (mode == "auto" and progress.has_user_synced)
            source_options[source.name] = SyncOptions(push=may_push, dry_run=cycle.dry_run)
        else:
            problems += progress.problems  # these still apply, although the source is skipped
    for problem in problems:
        cycle.failed(context.name, problem["rig"], problem["message"], problem["hint"])
    if source_options:
        session = await sync_context(cycle.host, context, sources, source_options, lock_timeout=0)
        for change in session.changes:
            cycle.changed(context.name, change["rig"], change["action"], f"{change['id']} {change['detail']}")
        for problem in session.problems:
            cycle.failed(context.name, problem["rig"], problem["message"], problem["hint"])
