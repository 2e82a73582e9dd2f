"""`ask init`, and the parsing of role definitions."""

import os
import random
import subprocess

import pytest

from allbeads.errors import AbError, ConfigError
from allbeads_ask.roles.loader import load_role
from allbeads_ask.roles.role import RESOURCES, list_roles
from tests.ask.helpers import AskHarness

STANDARD_PERMISSIONS = {
    "product": ["write", "read", "none", "none"],
    "architect": ["read", "write", "read", "read"],
    "englead": ["read", "read", "write", "write"],
    "engineer": ["read", "read", "write", "write"],
}
SPELLINGS = {
    "write": ["R/W", "rw", "r/w", "RW", "R / W", "read-write", "Read/Write", "'R/W'", "write"],
    "read": ["R", "r", "read", "RO", "read-only", '"R"'],
    "none": ["-", "\u2014", "\u2013", "--", "none", "None", "", "'-'", "n/a"],
}


@pytest.fixture
def harness(user):
    return AskHarness(user)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_init_writes_portable_standard_roles(user):
    harness = AskHarness(user, init=False)
    assert user.json("ask", "init")["roles"] == sorted(STANDARD_PERMISSIONS)
    for name, row in STANDARD_PERMISSIONS.items():
        assert [harness.load_role(name).permissions[resource] for resource in RESOURCES[:4]] == row
        expected = {"AGENT.md", "memory.md", "memory.log.md", "inbox", "outbox", "run.sh"}
        assert set(os.listdir(harness.path / "agents" / name)) == expected
    assert set(os.listdir(harness.path / "shared")) == {"artifacts", "decisions", "messages"}
    written = read_files(harness.path / "agents") | read_files(harness.path / "shared")
    assert not [path for path, data in written.items() if str(user.home).encode() in data]


def test_run_script_works_from_any_directory(harness, user):
    harness.write_file("../bin/allbeads", '#!/bin/sh\necho "$PWD $*"\n')
    (user.home / "bin/allbeads").chmod(0o755)
    env = {"PATH": f"{user.home}/bin:/usr/bin:/bin"}
    output = subprocess.check_output([harness.path / "agents/product/run.sh"], cwd="/", env=env, text=True)
    assert output == f"{harness.path}/agents/product ask up product --foreground\n"


def test_repeated_init_adds_only_missing_files(harness, user):
    for name in ("paths.yaml", "product/AGENT.md", "product/memory.md", "product/run.sh"):
        harness.write_file(f"agents/{name}", harness.read_file(f"agents/{name}") + "# Mine\n")
    before = read_files(harness.path / "agents")
    (harness.path / "agents/engineer/run.sh").unlink()
    assert user.json("ask", "init")["created"] == ["agents/engineer/run.sh"]
    assert read_files(harness.path / "agents") == before
    assert "security" in user.json("ask", "init", "Security")["roles"]
    assert set(harness.load_role("SECURITY").permissions.values()) == {"read"}
    for name in ("../out", "human", "Trace", "two words"):
        assert user.run("ask", "init", name).code == 4


def test_init_rejected_in_unregistered_repository(user):
    harness = AskHarness(user, init=False)
    user.cwd = user.home / "other"
    (user.cwd / ".git").mkdir(parents=True)
    assert "ab rig add" in user.run("ask", "init").err
    assert not (harness.path / "agents").exists()


def test_paths_detected_from_repository(user):
    names = "main.go web/app.ts web/__tests__/a.ts features/cart/pay.feature features/a.feature docs/adr/1.md"
    files = dict.fromkeys([*names.split(), "docs/conf.py", "build/x.js", "web/contracts/types.ts"], "")
    harness = AskHarness(user, files=files | {".gitignore": "build\n"})
    assert {
        resource: [*map(harness.project.get_portable_path, paths)]
        for resource, paths in harness.load_role("product").paths.items()
    } == {
        "bdd": ["features"],
        "contracts": ["docs/adr"],
        "code": ["main.go", "web"],
        "tests": ["web/__tests__"],
        "artifacts": ["shared/artifacts"],
    }


def test_directories_set_by_environment(user):
    user.env |= {"ASK_AGENTS_DIR": "team/roles", "ASK_SHARED_DIR": "~/notes"}
    harness = AskHarness(user, files={"shared/money.py": ""})
    assert harness.load_role("product").paths["code"] == (str(harness.path / "shared"),)
    assert harness.load_role("product").directory == str(harness.path / "team/roles/product")
    assert (user.home / "notes/messages/events.jsonl").exists()
    assert not (harness.path / "agents").exists()


def test_persona_role_tracks_boss(harness, user):
    user.env |= {
        f"GIT_{identity}_{field}": "a@example.com"
        for identity in ("AUTHOR", "COMMITTER")
        for field in ("NAME", "EMAIL")
    }
    user.json("boss", "init", user.home / "boss", "--context", "work")
    persona = user.home / "boss/agents/personas/Security.md"
    persona.write_text("Trust no input.\n")
    assert {"security", "generalist"} < {*user.json("ask", "init", "--personas")["roles"]}
    persona.write_text("Check every token.\n")
    assert harness.load_role("security").text.startswith("Check every token.\n\n# security")
    persona.unlink()
    with pytest.raises(ConfigError, match="persona `Security`"):
        harness.load_role("security")


def test_untrusted_rig_roles_rejected(harness):
    project = harness.project
    with pytest.raises(AbError, match="not trusted"):
        load_role(project._replace(rig=project.rig._replace(trust="untrusted")), "product")


def test_config_errors_name_file_and_line(harness):
    os.symlink("/etc", harness.path / "out")
    project = harness.project
    for text, line, expected in [
        ("---\npermissions:\n  code: maybe\n---\n", 3, "`maybe` is not a permission"),
        ("\n\n---\npermisions:\n  code: R\n---\n", 4, "`permisions` is unknown"),
        ("---\npermissions:\n  code: R\n  Code: rw\n---\n", 4, "set twice"),
        ("---\npermissions:\ncode: R\n---\n", 3, "`code` is unknown"),
        ("---\nload: [../secret]\n---\n", 2, "outside the repository"),
        ("---\nload: [out/passwd]\n---\n", 2, "outside the repository"),
        ("---\nload: .git/config\n---\n", 2, "outside the repository"),
        ("---\nload: docs/*.md\n---\n", 2, "pattern"),
        ("---\nwatches: [contract]\n---\n", 2, "`contract` is unknown"),
        ("---\nversion: 2\n---\n", 2, "version"),
        ("---\nload: [a]]\n---\n", 2, "not valid YAML"),
        ("---\nload: " + "[" * 1000 + "\n---\n", 1, "nested"),
        ("---\nload: a\n", 1, "never ends"),
        ("# Title\n---\npermissions:\n  code: R\n---\n", 3, "outside the front matter"),
    ]:
        harness.write_file("agents/product/AGENT.md", text)
        with pytest.raises(ConfigError) as excinfo:
            load_role(project, "product")
        assert f"agents/product/AGENT.md, line {line}: " in excinfo.value.message, text
        assert expected in excinfo.value.message
    assert list_roles(project) == sorted(STANDARD_PERMISSIONS)


def test_file_without_front_matter_grants_nothing(harness):
    harness.write_file("agents/product/AGENT.md", "\r\n")
    with pytest.raises(ConfigError, match="is empty"):
        harness.load_role("product")
    harness.write_file("agents/product/AGENT.md", "You own it.\n\n---\n\nMore.\n")
    role = harness.load_role("product")
    assert (role.text, {*role.permissions.values()}) == ("You own it.\n\n---\n\nMore.", {"none"})


def generate_agent_file(rng, permissions, watches):
    def randomize_case(word):
        return rng.choice([word, word.upper(), word.title()])

    indent = rng.choice([" ", "  ", "    ", "\t"])
    listed = [randomize_case(resource) for resource in watches]
    settings = [
        f"{randomize_case('permissions')}:"
        + "".join(
            f"\n{indent}{randomize_case(resource)}: {rng.choice(SPELLINGS[access])}{rng.choice(['', ' ', '  # why'])}"
            for resource, access in permissions.items()
        ),
        f"{randomize_case('watches')}: "
        + rng.choice(
            [f"[{', '.join(listed)}]", ", ".join(listed), "".join(f"\n{indent}- {resource}" for resource in listed)]
        ),
        f"{randomize_case(rng.choice(['escalates_to', 'escalates-to', 'escalates to']))}: {randomize_case('englead')}",
        "load: " + rng.choice(["docs/a.md", "./docs/a.md", "[docs\\a.md]"]),
    ]
    rng.shuffle(settings)
    text = rng.choice(["", "\n"]) + "--- \n" + rng.choice(["\n", "\n\n"]).join(settings) + "\n---\nOne.\n---\nTwo.\n"
    return text.replace("\n", rng.choice(["\n", "\r\n", "\r"])).encode(rng.choice(["utf-8", "utf-8-sig"]))


def test_equivalent_spellings_parse_equally_and_corruption_is_reported(harness):
    rng, project, path = random.Random(7), harness.project, harness.path / "agents/product/AGENT.md"
    refused = 0
    for _ in range(80):
        permissions = {resource: rng.choice([*SPELLINGS]) for resource in RESOURCES}
        watches = tuple(rng.sample([*RESOURCES, "decisions"], rng.randrange(4)))
        path.write_bytes(data := generate_agent_file(rng, permissions, watches))
        role = load_role(project, "product")
        assert (role.permissions, role.watches, role.escalates_to) == (permissions, watches, "englead"), data
        assert (role.load, role.text) == ((str(harness.path / "docs/a.md"),), "One.\n---\nTwo."), data
        offset = rng.randrange(len(data))
        path.write_bytes(data[:offset] + bytes([rng.choice(b":[]{}*&!\n\0\xff'-")]) + data[offset + rng.randrange(3) :])
        try:
            load_role(project, "product")
        except AbError as error:
            refused += 1
            assert str(path) in error.message
    assert refused > 20
