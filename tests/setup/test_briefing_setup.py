"""`ab setup` and the section that it manages."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allbeads.testing import bead
from allbeads_setup.agent_guidance import managed_section
from allbeads_setup.agent_guidance.managed_section import InstructionDocument

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def repo(user):
    user.cwd = user.home / "payroll"
    (user.cwd / ".git").mkdir(parents=True)
    return user.cwd


def run_setup(user, *args):
    return [file["action"] for file in user.json("setup", *args)["files"]]


def read_markdown_files(repo):
    return {path.name: path.read_bytes() for path in repo.glob("*.md") if path.is_file()}


def test_setup_idempotent_and_reversible(user, repo):
    user.add_rig("payroll", bead("pay-1"), context="acme")
    (repo / "CLAUDE.md").write_text("# Mine\n")
    (repo / "GEMINI.md").touch()
    before = read_markdown_files(repo)
    user.cwd = repo / ".beads"
    assert (run_setup(user, "--dry-run"), read_markdown_files(repo)) == (["created", "added", "added"], before)
    assert run_setup(user) == ["created", "added", "added"]
    after = read_markdown_files(repo)
    assert all(b"`ab prime`" in text for text in after.values()) and after["CLAUDE.md"].startswith(b"# Mine\n\n<!--")
    assert not [word for word in (b"acme", b"payroll", bytes(user.home)) if word in b"".join(after.values())]
    assert (run_setup(user), read_markdown_files(repo)) == (["unchanged"] * 3, after)
    assert (run_setup(user, "--remove", "--dry-run"), read_markdown_files(repo)) == (
        ["deleted", "removed", "removed"],
        after,
    )
    user.json("setup", "--remove")
    assert read_markdown_files(repo) == before


@given(
    st.lists(st.sampled_from([b"text", b"\n", b"\r\n", b" ", b"```", b"~~~\n", b"caf\xe9", b"<!-- x -->"]), max_size=9),
    st.sampled_from([b"", BOM]),
)
def test_add_then_remove_restores_bytes(pieces, bom):
    original = bom + b"".join(pieces)
    added = InstructionDocument(original).render_with_section()
    assert added.startswith(original)
    assert InstructionDocument(added).render_with_section() == added
    assert InstructionDocument(added).render_without_section() == original


def test_outdated_section_updated_with_original_line_endings(user, repo, monkeypatch):
    file = repo / "AGENTS.md"
    file.write_text("Above\n")
    with monkeypatch.context() as patch:
        patch.setattr(managed_section, "_BODY", b"Old advice")
        user.json("setup", "agents")
    file.write_bytes(BOM + (file.read_bytes() + b"\nBelow\n").replace(b"\n", b"\r\n"))
    assert run_setup(user, "AGENTS.md") == ["updated"]
    text = file.read_bytes()
    assert b"Old advice" not in text and text.count(b"\n") == text.count(b"\r\n")
    user.json("setup", "--remove")
    assert read_markdown_files(repo) == {"AGENTS.md": BOM + b"Above\r\n\r\nBelow\r\n"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("`ab onboard` has", "Ask Ann for"),
        (":end -->", ":end --> Mine"),
        ("file -->", "file --> Mine"),
        (" v1 ", " v2 "),
    ],
)
def test_edited_section_preserved(user, repo, old, new):
    user.json("setup", "agents")
    file = repo / "AGENTS.md"
    file.write_text(file.read_text().replace(old, new))
    before = read_markdown_files(repo)
    assert run_setup(user, "agents") == ["kept"]
    assert user.run("setup", "--remove").code == 1
    assert read_markdown_files(repo) == before


def test_user_text_in_created_file_survives_removal(user, repo):
    user.json("setup", "agents")
    file = repo / "AGENTS.md"
    file.write_text(file.read_text() + "Mine\n")
    user.json("setup", "--remove")
    assert file.read_text() == "Mine\n"


def test_section_in_code_fence_ignored(user, repo):
    example = b"```\n" + InstructionDocument(b"").render_with_section() + b"```\n"
    (repo / "AGENTS.md").write_bytes(example)
    assert (run_setup(user, "agents"), run_setup(user, "agents", "--remove")) == (["added"], ["removed"])
    assert read_markdown_files(repo) == {"AGENTS.md": example}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a\n<!-- allbeads:begin -->\nMine\n", "line 2"),
        (b"<!-- allbeads:end -->\n<!-- allbeads:begin -->\n", "line 1, 2"),
        ("Mine".encode("utf-16"), "UTF-8"),
    ],
)
def test_malformed_file_prevents_all_changes(user, repo, data, cause):
    (repo / "GEMINI.md").write_bytes(data)
    result = user.run("setup")
    assert result.code == 1 and "GEMINI.md" in result.err and cause in result.err
    assert read_markdown_files(repo) == {"GEMINI.md": data}


@pytest.mark.parametrize(("link", "target"), [("CLAUDE.md", "AGENTS.md"), ("AGENTS.md", "CLAUDE.md")])
@pytest.mark.parametrize("exists", [True, False])
def test_symlinked_files_share_one_section(user, repo, link, target, exists):
    if exists:
        (repo / target).write_text("Mine\n")
    (repo / link).symlink_to(target)
    user.json("setup")
    assert (repo / link).is_symlink() and (repo / target).read_text().count("allbeads:begin") == 1
    user.json("setup", "--remove")
    assert (repo / link).read_text() == ("Mine\n" if exists else "")


def test_unsafe_symlinks_skipped(user, repo):
    targets = {"AGENTS.md": user.home / "notes.md", "CLAUDE.md": repo / ".git" / "config"}
    for name, target in targets.items():
        target.write_text("Mine\n")
        (repo / name).symlink_to(target)
    (repo / "GEMINI.md").write_text("AGENTS.md")
    before = read_markdown_files(repo)
    assert (run_setup(user), read_markdown_files(repo)) == (["skipped"] * 3, before)


def test_file_importing_agents_md_unchanged(user, repo):
    (repo / "CLAUDE.md").write_bytes(b"@AGENTS.md\r\n")
    assert run_setup(user) == ["created", "unchanged", "created"]


def test_invalid_invocation_rejected(user):
    assert "not in a repository" in user.run("setup").err
    (user.home / ".git").mkdir()
    assert "Did you mean `claude`?" in user.run("setup", "cluade").err
    assert read_markdown_files(user.home) == {}


@pytest.mark.parametrize("ending", [b"\r\n", b"\r", b" \n"])
def test_converted_line_endings_not_treated_as_edit(user, repo, ending):
    (repo / "AGENTS.md").write_bytes(InstructionDocument(b"Mine\n").render_with_section().replace(b"\n", ending))
    assert run_setup(user, "agents") == ["unchanged"]
