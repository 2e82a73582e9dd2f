"""A plan as it is shown, and its text for the terminal and the brief."""

from allbeads_boss.api import PLAN_FILING, PLAN_PROPOSED, EpicPlan


class CheckedPlan(EpicPlan):
    """A plan that has been compared with the current version of its epic."""

    void: str
    """Why it can no longer be approved. Empty if it can."""


def format_child_headings(plan: EpicPlan) -> list[str]:
    """Return one numbered line for each child."""
    numbers = {child["key"]: str(number) for number, child in enumerate(plan["children"], 1)}
    headings = []
    for child in plan["children"]:
        blockers = f" (after {', '.join(numbers[key] for key in child['after'])})" if child["after"] else ""
        headings.append(f"{numbers[child['key']]}. {child['rig']}{blockers}: {child['title']}")
    return headings


def list_plan_warnings(plan: CheckedPlan) -> list[str]:
    """Return what the user should know before approving the plan."""
    warnings = []
    if plan["void"]:
        warnings.append(f"This plan is void: {plan['void']}")
    if plan["state"] == PLAN_FILING:
        warnings.append("Its approval was cut short. Approve it again to file the rest.")
    if plan["problem"] and plan["state"] == PLAN_PROPOSED:
        warnings.append(f"It could not be replaced. {plan['problem']}")
    return warnings
