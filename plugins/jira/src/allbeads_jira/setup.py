"""The JIRA step of `ab init` and check of `ab doctor`."""

from collections.abc import Mapping
from functools import partial
lazy import shlex

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.setup import Check, Question, WizardStep
from allbeads_jira.project import JiraProject
from allbeads_jira.settings import JiraTable
from allbeads_jira.source import JiraSource
from allbeads_mirror.api import check_for, probe_source

_QUESTIONS = (
    Question("url", "Address of the JIRA site"),
    Question("email", "Your email at JIRA Cloud (empty for Data Center)"),
    Question("token_env", "Variable that holds the token"),
    Question("project", "Key of the project"),
    Question("rig", "Rig that gets its issues"),
    Question("jql", "JQL that selects issues (empty for all)"),
)


def _verify_answers(host: Host, context: str | None, answers: Mapping[str, str]) -> str | None:
    """Return an error message if the project cannot be read with these answers."""
    values = {key: answers[key] for key in ("deployment", *(question.key for question in _QUESTIONS)) if key in answers}
    token_command = shlex.split(answers.get("token_command", "")) or None
    settings = JiraTable.model_validate({**values, "token_command": token_command}).model_dump()
    project = JiraProject(context or "", settings["project"] or "", settings)
    problem = probe_source(JiraSource(host, project, rig=""))
    return f"{problem.message} {problem.hint}" if problem else None


@hookimpl
def ab_wizard_steps(host: Host) -> list[WizardStep]:
    """Return the step that configures JIRA."""
    return [WizardStep("jira", "JIRA", _QUESTIONS, verify=partial(_verify_answers, host))]


@hookimpl
def ab_doctor_checks(host: Host) -> list[Check]:
    """Return the check that connects to each mirrored project."""
    return [check_for("jira", "JIRA")(host)]
