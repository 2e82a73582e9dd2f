"""The filter language of the dashboard and the viewer, such as `@work #p1 /auth`."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from unicodedata import normalize

from allbeads.host import Host
from allbeads_federation.api import Fleet
lazy from allbeads.records import FederatedBeadRecord

_MAX_TERMS = 32


class ParsedFilter(NamedTuple):
    """A filter's terms, in lower case. One location, agent and priority must match, and every tag and search term."""

    locations: tuple[str, ...] = ()
    """Names of contexts and rigs, and `context/rig` pairs."""
    agents: tuple[str, ...] = ()
    priorities: tuple[int, ...] = ()
    tags: tuple[str, ...] = ()
    """Labels, types and statuses."""
    search_terms: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        """Whether the filter has no terms, and so matches everything."""
        return not any(self)

    def matches_location(self, context: str, rig: str = "") -> bool:
        """Return whether the location terms match `context` and `rig`."""
        return not self.locations or not set(self.locations).isdisjoint(_get_location_names(context, rig))

    def keeps_bead(self, bead: FederatedBeadRecord) -> bool:
        """Return whether `bead` matches. Search terms are matched against its id and title."""
        # Only a `BeadDetail` has a state.
        state = str(bead.get("state") or "")
        return self.matches_fields(
            context=bead["context"],
            rig=bead["rig"],
            agents=[bead.get("assignee")],
            priority=bead["priority"],
            tags=[bead["status"], bead["issue_type"], state, *(bead.get("labels") or ())],
            text=f"{bead['id']} {bead['title']}",
        )

    def matches_fields(
        self,
        *,
        context: str = "",
        rig: str = "",
        agents: Iterable[str | None] = (),
        priority: int | None = None,
        tags: Iterable[str | None] = (),
        text: str = "",
    ) -> bool:
        """Return whether an item with these fields matches, such as a bead, a message or a worker."""
        agent_names = " ".join(filter(None, agents)).lower()
        item_tags = {tag.lower() for tag in tags if tag}
        normalized_text = _normalize_text(text) if self.search_terms else ""
        return (
            self.matches_location(context, rig)
            and (not self.agents or any(agent in agent_names for agent in self.agents))
            and (not self.priorities or priority in self.priorities)
            and item_tags.issuperset(self.tags)
            and all(term in normalized_text for term in self.search_terms)
        )


def parse_filter(text: str, locations: Iterable[str] = ()) -> ParsedFilter:
    """Parse `text`, which is never invalid. `@NAME` is a location if it is in `locations`, and otherwise an agent."""
    location_names = {location.lower() for location in locations}
    names = []
    priorities = []
    tags = []
    search_terms = []
    for term in text.split()[:_MAX_TERMS]:
        if term.startswith("@"):
            names.append(term[1:].lower())
        elif re.fullmatch("#[pP][0-4]", term):
            priorities.append(int(term[2]))
        elif term.startswith("#"):
            tags.append(term[1:].lower())
        else:
            search_terms.append(_normalize_text(term.removeprefix("/")))
    return ParsedFilter(
        locations=_deduplicate_terms(name for name in names if name in location_names),
        agents=_deduplicate_terms(name for name in names if name not in location_names),
        priorities=tuple(dict.fromkeys(priorities)),
        tags=_deduplicate_terms(tags),
        search_terms=_deduplicate_terms(search_terms),
    )


def list_locations(host: Host) -> set[str]:
    """Return the lower-case names of the contexts and rigs that `host` can see."""
    rig_names = {name for rig in Fleet(host).visible_rigs for name in _get_location_names(rig.context, rig.name)}
    return rig_names.union(map(str.lower, host.contexts))


def _normalize_text(text: str) -> str:
    return normalize("NFC", text).casefold()


def _get_location_names(context: str, rig: str) -> tuple[str, ...]:
    return context.lower(), rig.lower(), f"{context}/{rig}".lower()


def _deduplicate_terms(terms: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, terms)))
