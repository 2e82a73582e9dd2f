"""The connectivity check that `ab doctor` and `ab init` run for a tracker."""

from collections.abc import Callable, Iterator
from functools import partial

lazy import trio

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.protocols.setup import Check, Finding
from allbeads.protocols.sources import Source
lazy from allbeads_mirror.sources import load_sources

_PROBE_TIMEOUT = 20


def check_for(kind: str, title: str) -> Callable[[Host], Check]:
    """Return a factory for a doctor check. In `ab_doctor_checks`, return `[check_for(kind, title)(host)]`."""
    return lambda host: Check(kind, partial(_check_sources, kind, title, host))


def probe_source(source: Source) -> AbError | None:
    """Connect to `source` and read one page. Return the error if that fails."""

    async def read_first_page() -> AbError | None:
        try:
            with trio.move_on_after(_PROBE_TIMEOUT):
                async with source.connect() as tracker:
                    pages = tracker.pages(None)
                    await anext(pages, None)
                    if close := getattr(pages, "aclose", None):
                        await close()
                return None
        except AbError as error:
            return error
        return AbError(f"It did not respond within {_PROBE_TIMEOUT} s.", "Check `url` and the network.")

    return trio.run(read_first_page)


def _check_sources(kind: str, title: str, host: Host) -> Iterator[Finding]:
    for context in host.contexts.values():
        try:
            sources = load_sources(host, context, kind)
        except AbError as error:
            yield Finding("error", f"{title} in `{context.name}`: {error.message}", error.hint)
            continue
        for source in sources:
            if problem := probe_source(source):
                yield Finding("error", f"{context.name}: {source.name} can't be read. {problem.message}", problem.hint)
            else:
                yield Finding("ok", f"{title} answers for {source.name}, mirrored in {context.name}/{source.rig}.")
