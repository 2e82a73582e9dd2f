"""Exposure of toolchains inside the sandbox, without the credentials next to them."""

import os
import sys
import venv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allbeads.paths import resolve_symlinks
from tests.sandbox.environment import TOKEN, SandboxEnvironment, create_symlink, write_file, write_script


@pytest.fixture
def environment(user):
    return SandboxEnvironment(user)


def test_nvm_package_runs(environment):
    prefix = environment.user.home / ".nvm/versions/node/v22"
    write_script(prefix / "lib/node_modules/agent/cli.js", f"cat {prefix}/lib/node_modules/helper/data")
    write_file(prefix / "lib/node_modules/helper/data", "helped")
    environment.prepend_to_path(create_symlink(prefix / "bin/agent", "../lib/node_modules/agent/cli.js").parent)
    write_file(prefix / "etc/npmrc", TOKEN)
    assert environment.run_shell("agent") == "helped"
    assert not environment.is_token_readable()


def test_program_given_by_path_exposes_only_its_packages(environment):
    modules = environment.user.home / "agents/node_modules"
    write_script(modules / "@acme/agent/bin/cli", f"cat {modules}/@acme/agent-linux/data")
    write_file(modules / "@acme/agent-linux/data", "native")
    write_file(modules.parent / ".npmrc", TOKEN)
    environment.walls = environment.walls._replace(
        programs=[str(create_symlink(modules / ".bin/agent", "../@acme/agent/bin/cli"))]
    )
    assert environment.run_shell(f"{modules}/.bin/agent") == "native"
    assert not environment.is_token_readable()


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
def test_rustup_finds_toolchains_with_different_home(user, sandbox):
    environment = SandboxEnvironment(user, sandbox)
    write_script(user.home / ".cargo/bin/rustup", 'exec "${RUSTUP_HOME:-$HOME/.rustup}/toolchains/stable/bin/cargo"')
    write_script(user.home / ".rustup/toolchains/stable/bin/cargo", "echo built")
    environment.prepend_to_path(create_symlink(user.home / ".cargo/bin/cargo", "rustup").parent)
    write_file(user.home / ".cargo/credentials.toml", TOKEN)
    write_file(user.home / ".cargo/config.toml", TOKEN)
    assert environment.run("cargo") == "built"
    assert environment.is_token_readable() != environment.sandbox.isolates


def test_pyenv_shim_finds_version(environment):
    root = environment.user.home / ".pyenv"
    write_script(root / "versions/3.12/bin/python", "echo 3.12")
    write_script(root / "libexec/pyenv", f"exec {root}/versions/$(cat {root}/version)/bin/python")
    write_file(root / "version", "3.12")
    environment.prepend_to_path(write_script(root / "shims/python", f"exec {root}/libexec/pyenv").parent)
    assert environment.run_shell("python") == "3.12"


def test_user_bin_directories_expose_no_siblings(environment):
    home = environment.user.home
    create_symlink(home / ".local/bin/agent", write_script(home / ".local/share/agent/versions/2.1", "echo agent"))
    write_script(home / ".local/bin/uv", 'cat "$UV_PYTHON_INSTALL_DIR/cpython/name"')
    write_file(home / ".local/share/uv/python/cpython/name", "cpython")
    write_script(home / "bin/get-token", "echo mine")
    create_symlink(home / ".local/bin/notes", home / "notes")
    create_symlink(home / ".local/bin/deploy", write_script(environment.repository / "bin/deploy", f"# {TOKEN}"))
    sibling_paths = [".local/share/agent/auth", ".local/share/uv/credentials/a", ".local/share/keyrings/a", "notes/a"]
    for name in (*sibling_paths, "bin/.env", "bin/github_token.txt", "lib/a", ".netrc"):
        write_file(home / name, TOKEN)
    environment.prepend_to_path(
        home / ".local/bin", home / "bin", home, home.parent, "/", "", ".", environment.repository / "bin"
    )
    assert environment.run_shell("agent; get-token; uv") == "agent\nmine\ncpython"
    assert not environment.is_token_readable()


def test_venv_exposes_interpreter_and_editable_installs(environment):
    home = environment.user.home
    venv.create(home / "tools/env", symlinks=True)
    (packages,) = (home / "tools/env/lib").glob("python*/site-packages")
    write_file(home / "one/src/one.py", "name = 'one'")
    write_file(home / "two/two/__init__.py", "name = 'two'")
    for name in ("one/.env", "two/pyproject.toml", "two/deploy/keys", "tools/notes", "api/src/main.py"):
        write_file(home / name, TOKEN)
    write_file(packages / "editable.pth", f"{home}/one/src\n{home}/two\n{home}/api/src\n{home}\n")
    tool = f"#!{home}/tools/env/bin/python\nimport one, two, ssl; print(one.name, two.name)"
    environment.prepend_to_path(
        create_symlink(home / ".local/bin/tool", write_file(home / "tools/env/bin/tool", tool, executable=True)).parent
    )
    assert environment.run_shell("tool") == "one two"
    assert not environment.is_token_readable()


def test_main_checkout_venv_cannot_import_main_checkout(environment):
    venv.create(environment.repository / ".venv", symlinks=True)
    (packages,) = (environment.repository / ".venv/lib").glob("python*/site-packages")
    write_file(packages / "library.py")
    write_file(packages / "api.pth", str(write_file(environment.repository / "src/api.py").parent))
    environment.prepend_to_path(environment.repository / ".venv/bin")
    assert environment.run("python", "-c", "import library; print('ran')") == "ran"
    assert environment.run("python", "-c", "import api") is None


def test_current_interpreter_runs_in_sandbox(environment):
    assert environment.run(sys.executable, "-c", "import allbeads, trio; print('ran')") == "ran"


_NAMES = st.sampled_from(["a", "b", "c"])
_PATHS = st.lists(st.sampled_from(["a", "b", "c", "real", "..", "."]), min_size=1, max_size=3).map("/".join)


@given(links=st.dictionaries(_NAMES, st.tuples(st.booleans(), _PATHS)), path=_PATHS)
def test_resolve_symlinks_matches_realpath(tmp_path_factory, links, path):
    root = tmp_path_factory.mktemp("links")
    (root / "real/a").mkdir(parents=True)
    for name, (is_absolute, target) in links.items():
        create_symlink(root / name, f"{root}/{target}" if is_absolute else target)
    real_path, symlinks = resolve_symlinks(f"{root}/{path}")
    assert all(os.readlink(symlink) == text for symlink, text in symlinks.items())
    assert not os.path.exists(f"{root}/{path}") or real_path == os.path.realpath(f"{root}/{path}")
