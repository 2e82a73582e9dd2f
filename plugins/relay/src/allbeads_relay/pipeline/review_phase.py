"""The phase in which one fixed diff is reviewed by as many vendors as the bead's risk class requires."""

import json

import trio

from allbeads.files import build_safe_filename
from allbeads.model import JsonValue
from allbeads.protocols.agents import Provider
from allbeads.records import AgentReport
from allbeads_agents.api import describe_failure
from allbeads_relay.git.changes import build_review_diff
from allbeads_relay.pipeline.agent_turns import build_no_provider_error, run_turn, select_providers
from allbeads_relay.pipeline.corrections import request_correction, sanitize_agent_text
from allbeads_relay.pipeline.job import Job
from allbeads_relay.pipeline.prompts import build_review_prompt
from allbeads_relay.runs.state import PHASE_DELIVERING, Finding, Review

_BLOCKING_SEVERITIES = ("critical", "blocker", "high")
_MAX_FINDINGS = 10


async def run_review_phase(job: Job) -> None:
    """Obtain the missing reviews concurrently. Providers of a vendor that wrote none of the code go first."""
    policy = job.get_effective_policy()
    required_count = policy.review_requirements.review_vendors
    tree = job.git.resolve_tree(job.state.tip_commit)
    providers, reasons = select_providers(job, "reviewer")
    if policy.review_requirements.strong_reviewers_only:
        for provider in providers:
            if not provider.is_strong:
                reasons[provider.name] = "it is not marked as a strong reviewer"
        providers = [provider for provider in providers if provider.is_strong]
    assigned_vendors = {review["vendor"] for review in _list_reviews(job, tree)}
    if len(assigned_vendors | {provider.vendor for provider in providers}) < required_count:  # before any cost
        summary = f"`{policy.risk_class}` needs reviews by {required_count} vendors, and fewer can give one."
        vendors = {provider.name: f"its vendor is {provider.vendor}" for provider in providers}
        raise build_no_provider_error(job, summary, reasons or vendors)
    candidates = sorted(providers, key=lambda provider: provider.vendor in job.state.coder_vendors)
    diff = build_review_diff(job.git, job.state.base_commit, job.state.tip_commit)
    prompt = build_review_prompt(job, diff)
    job.run.write_evidence(f"review-{tree[:8]}.diff", diff)
    job.run.write_evidence(f"review-{tree[:8]}.prompt.txt", prompt)

    async def obtain_review() -> None:
        while available := [provider for provider in candidates if provider.vendor not in assigned_vendors]:
            provider = available[0]
            candidates.remove(provider)
            assigned_vendors.add(provider.vendor)
            outcome = await run_turn(job, provider, "reviewer", prompt)
            if outcome.report is not None:
                _save_review(job, provider, tree, outcome.report)
                return
            reasons[provider.name] = describe_failure(outcome)
            assigned_vendors.remove(provider.vendor)

    async with trio.open_nursery() as nursery:
        for _ in range(required_count - len(_list_reviews(job, tree))):
            nursery.start_soon(obtain_review)
    reviews = _list_reviews(job, tree)
    objections = [
        f"{review['provider']}: {review['summary']} {json.dumps(review['findings'], ensure_ascii=False)}"
        for review in reviews
        if review["status"] != "success"
    ]
    if objections:
        request_correction(job, "review", "\n".join(["The review asks for changes.", *objections]), {})
    elif len(reviews) < required_count:
        raise build_no_provider_error(
            job, f"Only {len(reviews)} of {required_count} vendors reviewed the change.", reasons
        )
    else:
        job.run.save_checkpoint("review passed", phase=PHASE_DELIVERING)


def _list_reviews(job: Job, tree: str) -> list[Review]:
    return [review for review in job.state.reviews if review.get("tree") == tree]


def _save_review(job: Job, provider: Provider, tree: str, report: AgentReport) -> None:
    """Record a review. A finding of a blocking severity overrides a report of success."""
    job.run.write_evidence(f"review-{tree[:8]}.{build_safe_filename(provider.name)}.json", json.dumps(report, indent=1))
    items = report.get("findings")
    findings = (
        [item if isinstance(item, dict) else {"title": item} for item in items] if isinstance(items, list) else []
    )
    has_blocker = any(str(finding.get("severity")).lower() in _BLOCKING_SEVERITIES for finding in findings)
    review: Review = {
        "provider": provider.name,
        "vendor": provider.vendor,
        "tree": tree,
        "status": "success" if report["status"] == "success" and not has_blocker else "needs-fix",
        "summary": sanitize_agent_text(job, report["summary"], 1000),
        "findings": [_sanitize_finding(job, finding) for finding in findings[:_MAX_FINDINGS]],
    }
    job.run.save_checkpoint(f"reviewed: {provider.name}", reviews=[*_list_reviews(job, tree), review])


def _sanitize_finding(job: Job, fields: dict[str, JsonValue]) -> Finding:
    finding: Finding = {}
    if severity := fields.get("severity"):
        finding["severity"] = sanitize_agent_text(job, severity, 20)
    if title := fields.get("title"):
        finding["title"] = sanitize_agent_text(job, title, 300)
    if file := fields.get("file"):
        finding["file"] = sanitize_agent_text(job, file, 100)
    return finding
