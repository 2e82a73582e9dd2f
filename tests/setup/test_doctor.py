"""`ab doctor`."""

import json
import shlex
import shutil

import pytest

from allbeads.testing import bead
from tests.bd import hide_bd, install_bd_script
from tests.kernel.conftest import install  # noqa: F401


def list_problems(user, check=None):
    result = user.run("doctor", "--json")
    findings = [finding for finding in result.json["findings"] if finding["status"] != "ok"]
    assert result.code == any(finding["status"] == "error" for finding in findings)
    assert all(finding["fix"] for finding in findings)
    return [finding for finding in findings if check in (None, finding["check"])]


def run_fix(user, finding):
    """Run the command that a fix names."""
    user.json(*shlex.split(finding["fix"].split("`")[1])[1:])


def snapshot_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and ".cache" not in path.parts}


def append_config(user, text):
    with open(user.host().paths.config, "a") as file:
        file.write(f"\n{text}\n")


def test_healthy_installation(user):
    user.add_rig("api", bead("api-1"))
    result = user.run("doctor")
    assert (result.code, result.err) == (0, "")
    assert "work/api (jsonl, 1 bead) is current" in result.out
    assert result.out.endswith("No problems.\n")


def test_missing_config_suggests_init(user):
    assert all("ab init" in finding["fix"] for finding in list_problems(user))
    assert len(list_problems(user)) == 2
    assert snapshot_files(user.home) == {}


@pytest.mark.parametrize(
    ("text", "cause"), [("[contexts.work", "not valid TOML"), ("[contexts.work]\nbos = 'x'", "bos")]
)
def test_invalid_config_reported_once_and_other_checks_run(user, text, cause):
    path = user.write_config(text)
    (finding,) = list_problems(user)
    assert str(path) in finding["message"] and cause in finding["message"]
    report = user.run("doctor", "--json").json
    assert {"stores", "bd"} <= set(report["skipped"])
    assert {"plugins", "programs"} <= {finding["check"] for finding in report["findings"]}


def test_unknown_ab_context_reported_once(user):
    user.add_rig("api", bead("api-1"))
    user.env["AB_CONTEXT"] = "nowhere"
    assert [finding["check"] for finding in list_problems(user)] == ["config"]


def test_unknown_table_reported_on_every_run(user):
    user.write_config("[contexts.work.trello]\nboard = 'x'")
    for _ in range(2):
        assert "[contexts.work.trello]" in list_problems(user, "config")[0]["message"]


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        ("yield Finding('warning', 'Low on ink.', 'Refill.')", "Low on ink."),
        ("print('noise'); raise ValueError('oops')", "ValueError: oops"),
        ("sys.exit(0)", "SystemExit"),
        ("yield 'fine'", "not a Finding"),
        ("yield Finding('fatal', 'x')", "not a Finding"),
    ],
)
def test_plugin_check_errors_become_findings(user, install, body, expected_text):  # noqa: F811
    source = f"""
        from allbeads.protocols.setup import Check, Finding
        def look():
            {body}
        @hookimpl
        def ab_doctor_checks(): return [Check('printer', look), Check('later', lambda: [Finding('ok', 'Ran.')])]
    """
    install("printer", source, doctor=["printer"])
    assert expected_text in list_problems(user, "printer")[0]["message"]
    assert "Ran." in user.run("doctor").out


@pytest.mark.parametrize("group", ["doctor", "commands", "gates"])
def test_broken_plugin_reported_once(user, install, group):  # noqa: F811
    user.add_rig("api", bead("api-1"))
    install("faulty", "import no_such_module", **{group: ["faulty"]})
    (finding,) = list_problems(user)
    assert finding["status"] == "error" and "no_such_module" in finding["message"]


def test_stores_checked_without_modification(user):
    store = user.add_rig("api", bead("api-1"))
    user.add_rig("gone", bead("gone-1"))
    shutil.rmtree(user.home / "gone")
    store.write_text(store.read_text() + json.dumps(bead("api-1", updated_at="2026-02-01T00:00:00Z")) + "\n")
    before = snapshot_files(user.home)
    repeated, missing = list_problems(user)
    assert snapshot_files(user.home) == before
    assert (missing["status"], repeated["status"]) == ("error", "warning")
    run_fix(user, repeated)
    run_fix(user, missing)
    assert list_problems(user) == []


def test_duplicate_prefix_reported_within_context(user):
    user.add_rig("api", bead("app-1"))
    user.add_rig("blog", bead("app-2"), context="home")
    assert list_problems(user) == []
    user.add_rig("web", bead("app-3"))
    assert "`app` is used by work/api, work/web," in list_problems(user, "prefixes")[0]["message"]


def test_fixes_resolve_edges_and_cycles(user):
    done = bead("api-4", "external:old:x", status="closed")
    user.add_rig("api", bead("api-1", "external:db:db-1"), bead("api-2", "api-9"), bead("api-3", "web-1"), done)
    user.add_rig("web", bead("web-1", "external:api:api-3"))
    blocking, harmless, cycle = findings = list_problems(user)
    assert "which blocks: bead://api/api-1 -> bead://db/db-1." in blocking["message"]
    assert "which does not block: bead://api/api-2 -> api-9." in harmless["message"]
    assert cycle["status"] == "error" and "bead://web/web-1" in cycle["message"]
    for finding in findings:
        run_fix(user, finding)
    assert list_problems(user) == []


def test_long_report_truncated(user):
    user.add_rig("api", *(bead(f"api-{n}", f"api-{n ^ 1}", f"external:db:db-{n}") for n in range(500)))
    out = user.run("doctor").out
    assert "and 495 more" in out and "250 cycles" in out and len(out) < 4000


def test_ab_context_hides_other_contexts(user):
    user.add_rig("api", bead("api-1"))
    user.add_rig("secret", bead("secret-1", "external:secret2:x", "secret-1"), context="work.secret")
    append_config(user, '[contexts."work.secret".trello]\n[contexts."work.secret".env]\nA = "$SECRET_UNSET"')
    assert len(list_problems(user)) == 4
    user.env["AB_CONTEXT"] = "work"
    user.cwd = user.home / "secret"
    result = user.run("doctor")
    assert result.code == 0 and "secret" not in (result.out + result.err).lower()
    append_config(user, "B = 1")
    (finding,) = list_problems(user)
    assert "secret" not in str(finding) and "without AB_CONTEXT" in finding["fix"]


def test_missing_programs_and_apache_bench(user):
    user.add_rig("api", bead("api-1"))
    program = install_bd_script(user, user.home / "bin", "touch ran; echo This is ApacheBench")
    program.rename(program.with_name("ab"))
    (finding,) = list_problems(user)
    assert "ApacheBench" in finding["message"] and "`allbeads`" in finding["fix"]
    assert not (user.home / "ran").exists()
    user.env["PATH"] = str(user.home / "empty")
    assert [finding["status"] for finding in list_problems(user, "programs")] == ["error", "warning"]


@pytest.mark.parametrize(
    ("version", "status", "expected_text"),
    [
        ("0.56.1", "error", "no `export`"),
        ("0.62.0", "error", "older than embedded"),
        ("1.0.0", "warning", "fails at once"),
        ("1.0.4", "warning", "undo changes"),
        ("1.0.5", "ok", "no known issues"),
        ("1.2.1", "warning", "retracted"),
        ("1.2.2", "ok", "telemetry"),
        ("1.3.0", "warning", "wrongly mark"),
        ("1.10.0", "ok", "migrates"),
        ("unknown", "warning", "gave no version"),
    ],
)
def test_bd_version_warnings(user, fake_bd, version, status, expected_text):
    fake_bd.write_embedded_store("api", bead("api-1"))
    script = f'[ "$1" = version ] && echo "bd version {version} (dev)" && exit\nexec "{fake_bd.program}" "$@"'
    install_bd_script(user, user.home / "bin", script)
    user.json("rig", "add", user.home / "api", "--context", "work")
    findings = user.run("doctor", "--json").json["findings"]
    assert [
        finding["status"] for finding in findings if finding["check"] == "bd" and expected_text in finding["message"]
    ] == [status]


def test_bd_checked_only_for_trusted_rigs_that_need_it(user, fake_bd):
    fake_bd.write_embedded_store("api", bead("api-1"))
    user.write_store("api", bead("api-1"))
    user.write_config('[contexts.work.rigs]\napi = { path = "~/api", trusted = false }')
    assert list_problems(user, "bd") == fake_bd.read_calls() == []
    user.write_config('[contexts.work.rigs]\napi = { path = "~/api" }')
    hide_bd(user)
    stale, missing = list_problems(user)
    assert "may be stale" in stale["message"]
    assert missing["status"] == "error" and "Install bd" in missing["fix"]


def test_real_bd_store(user, bd):
    store = bd.create_store("api", bead("api-1"))
    before = snapshot_files(store.path)
    assert list_problems(user) == []
    assert snapshot_files(store.path) == before
    assert f"bd {store.json('version')['version']}" in user.run("doctor").out


@pytest.mark.parametrize(
    ("table", "expected_text"),
    [
        ('env.GITHUB_TOKEN = "$WORK_TOKN"', "$WORK_TOKN"),
        ('auth = { strategy = "personal_access_token", token_env = "WORK_TOKN" }', "$WORK_TOKN"),
        ('env.T = "$NONE"\nauth = { strategy = "personal_access_token", token_env = "T" }', "$NONE"),
        ('auth = { strategy = "personal_access_token", token_command = ["false"] }', "exited with 1"),
        ('auth = { strategy = "personal_access_token", token_command = ["no-such-vault"] }', "not installed"),
        ('auth = { strategy = "ssh_key", ssh_key = "~/.ssh/none" }', "names no file"),
        ('auth = { strategy = "ssh_agent" }', "no agent's socket"),
        ('auth = { strategy = "personal_access_token", token_env = "WORK_TOKEN" }', None),
        ('auth = { strategy = "personal_access_token", token_command = ["cat", "~/token"] }', None),
    ],
)
def test_variables_tokens_and_keys(user, table, expected_text):
    install_bd_script(user, user.home / "bin", "exit 1").rename(user.home / "bin" / "ssh")
    user.env["WORK_TOKEN"] = "marker-1234"
    (user.home / "token").write_text("marker-1234")
    user.write_config(f"[contexts.work]\n{table}")
    assert [expected_text in finding["message"] for finding in list_problems(user, "identities")] == (
        [True] if expected_text else []
    )
    result = user.run("doctor")
    assert "marker-1234" not in result.out + result.err
