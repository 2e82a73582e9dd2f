"""The manifest parser, and the member rigs derived from a manifest."""

import json
import re

import pytest

from allbeads.errors import AbError
from allbeads_boss.layout import read_boss_layout
from allbeads_boss.manifest import Manifest
from tests.conftest import REAL_STORES
from tests.sheriff.remote_repositories import build_manifest

REAL_MANIFESTS = REAL_STORES.with_name("manifests")


@pytest.fixture
def parse_manifest(tmp_path):
    def parse_manifest(text, base="https://h/org/manifest", **other_files):
        (tmp_path / "manifests").mkdir(exist_ok=True)
        for name, content in {"default": text, **other_files}.items():
            (tmp_path / "manifests" / f"{name}.xml").write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return Manifest(str(tmp_path), "manifests/default.xml", base).projects

    return parse_manifest


@pytest.mark.parametrize(
    ("name", "entry", "url"),
    [
        ("sel4test", "default.xml", "https://github.com/seL4/sel4test-manifest.git"),
        ("couchbase", "couchbase-columnar/doric.xml", "https://github.com/couchbase/manifest.git"),
    ],
)
def test_real_manifests_match_git_repo(name, entry, url):
    if not REAL_MANIFESTS.is_dir():
        pytest.skip("the real manifests are not beside this checkout")
    expected = {
        row["path"]: row
        for row in map(json.loads, (REAL_MANIFESTS / "expected" / f"{name}.jsonl").read_text().splitlines())
    }
    actual = {
        project.path: json.loads(json.dumps(project._asdict()))
        for project in Manifest(str(REAL_MANIFESTS / name), entry, url).projects
    }
    assert actual.keys() == expected.keys()
    for path, row in expected.items():
        project_fields = actual[path] | {"groups": sorted(actual[path]["groups"])}
        assert {field: project_fields[field] for field in row} == row | {"groups": sorted(row["groups"])}


@pytest.mark.parametrize(
    ("base", "fetch", "url"),
    [
        ("https://h/org/manifest", "..", "https://h/a.git"),
        ("https://h/org/manifest/", ".", "https://h/org/a.git"),
        ("https://h/org/manifest.git", "../other", "https://h/other/a.git"),
        ("git@h:org/manifest.git", "..", "ssh://git@h/a.git"),
        ("/srv/git/org/manifest", "..", "/srv/git/a.git"),
        ("file:///srv/git/manifest", ".", "file:///srv/git/a.git"),
        ("https://h/org/manifest", "git@g:team", "ssh://git@g/team/a.git"),
    ],
)
def test_fetch_url_resolved_against_base(parse_manifest, base, fetch, url):
    assert parse_manifest(build_manifest("a", fetch=fetch), base)[0].url == url


def test_include_nest_extend_and_remove(parse_manifest):
    projects = parse_manifest(
        build_manifest(
            '<include name="manifests/more.xml" groups="extra" revision="dev"/>',
            '<project name="a" path="p"><project name="b"/></project><project name="gone"/><x-mine/>',
            '<remove-project path="gone"/><remove-project name="never" optional="true"/>',
            '<extend-project name="a" groups="one, two" revision="v2">',
            '<annotation name="k" value="v"/></extend-project>',
        ),
        more='<manifest><project name="c"/></manifest>',
    )
    assert {
        (project.name, project.path, project.revision, project.groups, project.annotations) for project in projects
    } == {
        ("c", "c", "dev", ("extra",), ()),
        ("a", "p", "v2", ("one", "two"), (("k", "v"),)),
        ("a/b", "p/a/b", "main", (), ()),
    }


def test_member_names_branches_groups_and_annotations(parse_manifest, tmp_path):
    pinned = f'<project name="x/lib" revision="{"a" * 40}" upstream="refs/heads/dev">'
    text = build_manifest(
        f'{pinned}<annotation key="allbeads.prefix" value="l"/>',
        '<annotation name="AllBeads.Persona" value="p"/></project>',
        '<project name="y/lib" revision="refs/tags/v1"/><project name="z/app.git"/>',
        '<project name="z/app.git" path="again"/>',
        '<project name="off" groups="notdefault"/>',
    )
    parse_manifest(b"\xef\xbb\xbf" + text.replace("><", ">\r\n<").encode())
    boss = read_boss_layout(str(tmp_path), "https://h/org/manifest")
    assert [(member.name, member.branch, member.annotations) for member in boss.members] == [
        ("x-lib", "dev", {"prefix": "l", "persona": "p"}),
        ("y-lib", "", {}),
        ("app", "main", {}),
    ]
    assert "`name` in place of `key`" in boss.advisories[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (build_manifest('<include name="other.xml"/>'), "includes itself"),
        (build_manifest('<include name="../outside.xml"/>'), "leads out"),
        (build_manifest('<include name="missing.xml"/>'), "missing"),
        ('<!DOCTYPE m [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>' + build_manifest("&b;"), "entity"),
        (build_manifest('<project name="a" path="../up"/>'), "leads out"),
        (build_manifest('<project name="/etc"/>'), "leads out"),
        (build_manifest('<project name="a" path="x/.GIT/y"/>'), "leads out"),
        (build_manifest("a", fetch="--upload-pack=true"), "an option"),
        (build_manifest("a", fetch="ssh://-oProxyCommand=true"), "an option"),
        (build_manifest("a", fetch="ext::true"), "a command"),
        (build_manifest("a", fetch="http://example.invalid"), "not encrypted"),
        (build_manifest("a", fetch="https://me:hunter2@example.invalid"), "password"),
        (build_manifest('<project name="a" revision="--force"/>'), "not the name of a branch"),
        (build_manifest("a", "a"), "two projects"),
        (build_manifest('<remote name="origin" fetch=".."/>'), "twice"),
        (build_manifest('<project name="a" remote="other"/>'), "unknown remote"),
        (build_manifest('<project name="a"><annotation name="k" value=""/></project>'), "no `value`"),
        (build_manifest('<extend-project name="a"/>'), "no project"),
        ("<manifest>", "not valid XML"),
    ],
)
def test_invalid_manifest_error_names_file(parse_manifest, tmp_path, text, cause):
    with pytest.raises(AbError, match=re.escape(cause)) as raised:
        parse_manifest(text, other=build_manifest('<include name="manifests/default.xml"/>'))
        read_boss_layout(str(tmp_path), "https://h/org/manifest")
    assert (str(tmp_path) in raised.value.message, "hunter2" in raised.value.message) == (True, False)


def test_newer_boss_config_version_refused_before_validation(tmp_path):
    (tmp_path / ".boss").mkdir()
    (tmp_path / ".boss/config.yaml").write_text("version: 2\ngroups: [a, b]\n")
    with pytest.raises(AbError, match=r"config\.yaml has format version 2; this build reads up to 1"):
        read_boss_layout(str(tmp_path), "https://h/org/manifest")
