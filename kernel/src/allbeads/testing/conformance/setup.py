"""Conformance suites for config sections, wizard steps, doctor checks and follow-ups."""

from pathlib import Path

import pytest
from pydantic import RootModel, SecretBytes, SecretStr, ValidationError

from allbeads.config.validation import build_settings_model, list_table_keys
from allbeads.host import Host
from allbeads.protocols.settings import Section
from allbeads.protocols.setup import Check, FollowUp, WizardStep
from allbeads.testing.user import User


def read_user_files(user: User) -> dict[Path, bytes]:
    """Return the content of each file in the user's home, except those in the cache and state directories."""
    paths = user.host().paths
    return {
        path: path.read_bytes()
        for path in user.home.rglob("*")
        if path.is_file() and not path.is_relative_to(paths.cache) and not path.is_relative_to(paths.state)
    }


class SectionConformance:
    """Requires the fixture `section`, a `Section`."""

    def test_unknown_key_rejected(self, section: Section) -> None:
        with pytest.raises(ValidationError) as raised:
            section.model.model_validate({"no_such_key": 1})
        if not issubclass(section.model, RootModel):  # a RootModel has user-defined keys
            assert "extra_forbidden" in [error["type"] for error in raised.value.errors()]

    def test_no_field_holds_secret(self, section: Section) -> None:
        for name, field in section.model.model_fields.items():
            assert name not in ("token", "password", "secret", "api_key"), "Derive it from SecretTable."
            assert field.annotation not in (SecretStr, SecretBytes), "Derive it from SecretTable."

    def test_defaults_round_trip(self, section: Section) -> None:
        if not any(field.is_required() for field in section.model.model_fields.values()):
            saved = section.model().model_dump(mode="json")
            assert section.model.model_validate(saved).model_dump(mode="json") == saved


class WizardStepConformance:
    """Requires the fixture `step`, a `WizardStep`."""

    def test_question_keys_exist_in_table(self, host: Host, step: WizardStep) -> None:
        location = ("contexts", "work", step.name) if step.per_context else (step.name,)
        keys = [question.key for question in step.questions]
        assert keys and len(set(keys)) == len(keys)
        assert set(keys) <= set(list_table_keys(build_settings_model(host), location))

    def test_questions_are_well_formed(self, step: WizardStep) -> None:
        assert step.title
        for question in step.questions:
            assert question.prompt
            assert not question.choices or question.default in ("", *question.choices)


class CheckConformance:
    """Requires the fixture `check`, a `Check` created for `user`."""

    def test_problem_findings_have_fix(self, check: Check) -> None:
        for finding in check.run():
            assert finding.status in ("ok", "warning", "error")
            assert finding.message
            assert finding.fix or finding.status == "ok"

    def test_check_is_read_only(self, user: User, check: Check) -> None:
        before = read_user_files(user)
        list(check.run())
        assert read_user_files(user) == before


class FollowUpConformance:
    """Requires the fixture `follow_up`, a `FollowUp` created for `user`."""

    def test_follow_up_is_idempotent(self, user: User, follow_up: FollowUp) -> None:
        follow_up.run()
        after_first_run = read_user_files(user)
        follow_up.run()
        assert read_user_files(user) == after_first_run
