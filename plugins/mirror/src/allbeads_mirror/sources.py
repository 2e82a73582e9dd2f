"""Loads the sync sources that plugins provide."""

from allbeads.errors import AbError
from allbeads.hooks import Hooks
from allbeads.host import Host
from allbeads.model import Context
from allbeads.protocols.sources import Source


def load_sources(host: Host, context: Context, kind: str | None = None) -> list[Source]:
    """Return the sources of `context`, optionally only those of `kind`.

    A plugin's failure is raised, because its project would otherwise appear to have nothing to sync.
    """
    sources, failures = host.plugins.call_all(Hooks.ab_sources, host=host, context=context)
    for entry, error in failures.items():
        if kind in (None, entry.name):
            raise (error.__cause__ if isinstance(error.__cause__, AbError) else error) from None
    return [source for source in sources if kind in (None, source.kind)]
