"""CODEOWNERS, and the issue of a discovered bead."""

import json

import pytest

from allbeads_github.pulls.codeowners import PathPattern, find_code_owners, parse_codeowners
from tests.conftest import REAL_STORES
from tests.github.fake_http import DROP
from tests.github.pull_helpers import hosted
from tests.relay.helpers import build_report_script

DATA = REAL_STORES.parent / "codeowners"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the CODEOWNERS cases are not beside this checkout")


@needs_data
def test_patterns_match_reference_cases():
    groups = json.loads((DATA / "patterns.json").read_text())
    cases = [(group["pattern"], path, expected) for group in groups for path, expected in group["paths"].items()]
    assert len(cases) == 153
    assert [case for case in cases if PathPattern(case[0]).matches(case[1]) != case[2]] == []


@needs_data
@pytest.mark.parametrize(("name", "rules"), [("cli", 6), ("otel-collector", 107), ("dd-trace-py", 331)])
def test_real_files_parsed_completely(name, rules):
    assert len(parse_codeowners((DATA / f"{name}.CODEOWNERS").read_text())) == rules


def test_last_valid_rule_wins():
    lines = ["* @all", "", "docs/ @ann a@example.com # not @bob", "docs/free", "docs/ oops", "!docs @bob", r"a\ b @cy"]
    rules = parse_codeowners("\r\n".join(lines))
    owners = [find_code_owners(rules, [path]) for path in ("x", "docs/x", "docs/free/x", "Docs/x", "a b")]
    assert owners == [["@all"], ["@ann", "a@example.com"], [], ["@all"], ["@cy"]]


def drop_write_response(request, proceed):
    response = proceed()
    return DROP if request.is_write else response


def test_discovered_bead_issue_mentions_owners_and_pull_request(user):
    with hosted(user) as app:
        github, issues = app.github, app.github.repos["acme/app"]
        owners = "\ufeff* @acme/all\r\n/lib/ @acme/lib lib@example.com\r\napp.txt @ann\r\n"
        app.commit_files({"CODEOWNERS": owners, "lib/parse.py": ""})
        app.run_git("push", "-q", "origin", "main")
        discovered = [{"title": "Leak", "description": "At lib/parse.py:12, says @stranger"}]
        coder = "echo fixed > app.txt; echo '* @worker' > CODEOWNERS\n" + build_report_script(
            "success", discovered=discovered
        )
        app.set_provider("first", coder=coder)
        app.configure_github(issues=["app"])
        app.run_relay("run")
        user.json("github", "sync")
        assert issues == []

        app.configure_github(export_discovered=True)
        github.intercept = drop_write_response
        user.run("github", "sync")
        github.intercept = lambda _, proceed: proceed()
        user.json("github", "sync")
        [first_issue] = issues
        assert "Owners: @acme/lib\n" in first_issue.body
        assert "@stranger" not in first_issue.body
        pull_url = app.run_relay("review")["delivery"]
        assert github.get_issue_url(first_issue) in github.pulls[0]["body"]

        user.json("create", "Vague", "--rig", "app", "--deps", f"discovered-from:{app.bead_id}")
        user.json("github", "sync")
        assert [issue.title for issue in issues] == ["Leak", "Vague"]
        assert f"{pull_url}.\n\nOwners: @acme/all @ann\n" in issues[1].body
        writes = len(github.write_requests)
        assert user.json("github", "sync")["changes"] == []
        assert len(github.write_requests) == writes
