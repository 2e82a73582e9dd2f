"""The settings, the wizard, the doctor check and webhook signatures."""

import hmac
import subprocess

import pytest

from allbeads_jira.rest_client import quote_jql
from allbeads_jira.settings import JiraTable
from allbeads_jira.source import ab_sources
from tests.jira.conftest import both_deployments
from tests.jira.fake_server import EMAIL, TOKEN


@both_deployments
def test_wizard_verifies_token(user, jira):
    repository = user.write_store("auth").parents[1]
    subprocess.run(["git", "init", "-q", repository], check=True)
    table = {"url": jira.url, "token_env": "JIRA_TOKEN", "project": "sec"} | ({"email": EMAIL} if jira.is_cloud else {})
    arguments = ["init", "--yes", "--scan", repository, "--context", "work"]
    arguments += [f"--set=contexts.work.jira.{key}={value}" for key, value in table.items()]
    user.env["JIRA_TOKEN"] = "wrong"
    result = user.run(*arguments)
    assert result.code == 1 and "authentication" in result.err
    user.env["JIRA_TOKEN"] = TOKEN
    user.json(*arguments)
    jira.create_issue("Work")
    user.json("jira", "pull")
    assert [record["title"] for record in user.json("list")] == ["Work"]


def test_doctor_checks_connection(harness, jira):
    assert "JIRA answers" in harness.user.run("--json", "doctor").out
    jira.is_expired = True
    result = harness.user.run("--json", "doctor")
    assert result.code == 1 and "authentication" in result.out


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"jql": "labels = a) OR (project = HR"}, "unmatched quote or parenthesis"),
        ({"project": 'SEC" OR x'}, "project's key"),
        ({"project": "NOPE"}, "does not exist"),
        ({"project": None}, "names no project"),
        ({"url": "http://jira.example.com"}, "not encrypted"),
        ({"email": None}, "no JIRA Data Center"),
        ({"email": None, "deployment": "cloud"}, "needs the `email`"),
        ({"token_env": None}, "no token is named"),
        ({"rig": "gone"}, "gone"),
    ],
)
def test_invalid_setting_reported(harness, keys, cause):
    harness.write_config(**keys)
    assert cause in harness.run_failing_command()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (" https://a.atlassian.net/jira/software/projects/SEC/boards/1", "https://a.atlassian.net"),
        ("https://example.com/jira/browse/SEC-1?x=1", "https://example.com/jira"),
        ("https://projects/", "https://projects"),
        ("https://api.atlassian.com/ex/jira/12-ab/", "https://api.atlassian.com/ex/jira/12-ab"),
    ],
)
def test_page_url_normalized_to_site(url, expected):
    assert JiraTable(url=url).url == expected


def test_jql_string_literals_preserved():
    assert JiraTable(url="https://a.example", jql='text ~ "order by )" order by rank').jql == 'text ~ "order by )"'
    assert quote_jql('a\\" OR b') == r'"a\\\" OR b"'


def test_manifest_assigns_project_to_rig(harness, jira):
    boss = harness.user.write_store("boss").parents[1]
    (boss / "manifests").mkdir()
    (boss / "manifests" / "default.xml").write_text(
        '<manifest><remote name="o" fetch="."/><default remote="o" revision="main"/>'
        '<project name="auth"><annotation name="allbeads.jira-project" value="ops"/></project></manifest>'
    )
    harness.rigs["boss"] = {"path": str(boss)}
    harness.write_config(project=None, rig=None)
    harness.user.json("config", "set", "contexts.work.boss", boss)
    issue = jira.create_issue("Work", project="OPS")
    harness.run_sync()
    assert harness.find_bead(issue)["title"] == "Work"


def test_webhook_requires_signature(harness):
    harness.write_config(webhook_secret_env="HOOK")
    harness.user.env["HOOK"] = "shared"
    host = harness.user.host()
    (source,) = ab_sources(host, host.context("work"))
    headers = {"x-hub-signature": "sha256=" + hmac.new(b"shared", b"{}", "sha256").hexdigest()}
    assert source.delivery_id(headers | {"x-atlassian-webhook-identifier": "7"}, b"{}") == "7"
    assert source.delivery_id(headers, b"{ }") is None and source.delivery_id({}, b"{}") is None


@pytest.mark.parametrize("verb", ["status", "pull", "push", "sync"])
def test_other_context_is_isolated(harness, jira, verb):
    harness.user.add_rig("blog", context="personal")
    harness.user.env["AB_CONTEXT"] = "personal"
    result = harness.user.run("jira", verb)
    assert jira.requests == [] and not any(word in result.out + result.err for word in ("SEC", "auth", jira.url))
