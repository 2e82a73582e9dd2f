"""The GitHub step of `ab init` and check of `ab doctor`."""

from collections.abc import Mapping
from functools import partial
lazy import shlex

lazy import trio

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.setup import Check, Question, WizardStep
from allbeads_mirror.api import check_for
lazy from allbeads_github.client import connect_to_github
lazy from allbeads_github.settings import GitHubTable

_QUESTIONS = (
    Question("url", "The address of GitHub", "https://github.com"),
    Question("token_env", "The variable that holds its token (empty: the context's own token)"),
    Question("issues", "The rigs whose issues are mirrored, separated by commas (* for all, empty for none)"),
)


def _verify_answers(host: Host, context: str | None, answers: Mapping[str, str]) -> str | None:
    """Return an error message if GitHub rejects the configured token."""
    values = {key: answers[key] for key in ("url", "token_env") if key in answers}
    token_command = shlex.split(answers.get("token_command", "")) or None
    settings = GitHubTable.model_validate({**values, "token_command": token_command}).model_dump()

    async def query_viewer() -> str | None:
        try:
            async with connect_to_github(host, context or "", settings) as client:
                await client.call_graphql("query { viewer { login } }")
        except AbError as error:
            return f"{error.message} {error.hint}"
        return None

    return trio.run(query_viewer)


@hookimpl
def ab_wizard_steps(host: Host) -> list[WizardStep]:
    """Return the step that configures GitHub."""
    return [WizardStep("github", "GitHub", _QUESTIONS, verify=partial(_verify_answers, host))]


@hookimpl
def ab_doctor_checks(host: Host) -> list[Check]:
    """Return the check that connects to each mirrored repository."""
    return [check_for("github", "GitHub")(host)]
