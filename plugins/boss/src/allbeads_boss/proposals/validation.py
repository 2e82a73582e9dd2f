"""Validation of the children that a planning agent proposes."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from allbeads.errors import UsageError
from allbeads_boss.proposals.records import PlanChild
from allbeads_federation.api import validate_bead_fields

MAX_PLAN_CHILDREN = 100
_MAX_DESCRIPTION_LENGTH = 20_000


class _Child(BaseModel):
    # An unknown field is rejected because it may be a misspelling of `after`.
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True)

    key: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,40}$")
    rig: str = Field(max_length=200)
    title: str = Field(min_length=1, max_length=500)
    description: str = Field("", max_length=_MAX_DESCRIPTION_LENGTH)
    after: list[str] = Field([], max_length=MAX_PLAN_CHILDREN)


class _Proposal(BaseModel):
    children: list[_Child] = Field(min_length=1, max_length=MAX_PLAN_CHILDREN)


def validate_plan_children(report: Mapping[str, object], rig_names: Collection[str]) -> list[PlanChild]:
    """Return the `children` of `report`, normalized and in topological order.

    Raises:
        UsageError: A child is malformed or names an unknown rig or key, or the children form a cycle.
    """
    try:
        proposal = _Proposal.model_validate(report)
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"]))
        raise UsageError(f"`{location[:100]}`: {detail['msg']}.") from None
    canonical_rig_names = {name.lower(): name for name in rig_names}
    children: dict[str, PlanChild] = {}
    for child in proposal.children:
        if child.key in children:
            raise UsageError(f"Two children have the key `{child.key}`.")
        if child.rig.lower() not in canonical_rig_names:
            raise UsageError(f"`{child.key}` is for `{child.rig}`, which is no rig of the Boss.")
        fields = validate_bead_fields({"title": " ".join(child.title.split()), "description": child.description})
        children[child.key] = {
            "key": child.key,
            "rig": canonical_rig_names[child.rig.lower()],
            "title": str(fields["title"]),
            "description": str(fields["description"] or ""),
            "after": list(dict.fromkeys(child.after)),
        }
    return _sort_topologically(children)


def _sort_topologically(children: Mapping[str, PlanChild]) -> list[PlanChild]:
    for key, child in children.items():
        if unknown_keys := [blocker for blocker in child["after"] if blocker not in children]:
            raise UsageError(f"`{key}` waits for `{unknown_keys[0][:40]}`, which is no child's key.")
    sorter = TopologicalSorter({key: child["after"] for key, child in children.items()})
    try:
        return [children[key] for key in sorter.static_order()]
    except CycleError as error:
        raise UsageError(f"The children wait in a circle: {', '.join(error.args[1])}.") from None
