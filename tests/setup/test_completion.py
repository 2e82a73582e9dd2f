"""Shell completion."""

import os
import pty
import select
import shutil
import subprocess
import time

import pytest

from allbeads.testing import bead
from tests.kernel.conftest import install  # noqa: F401

HOSTILE = "$(touch ran) `touch ran` %F{red} \x1b[2J '\"\n\t: ; touch ran"


@pytest.fixture
def fleet(user):
    hostile = bead("api-77", title=HOSTILE), bead("api-7$(touch ran)"), bead("api-7;touch${IFS}ran")
    user.add_rig("api", bead("api-1"), bead("api-2", status="closed"), *hostile)
    user.add_rig("blog", bead("blog-1"), context="personal")
    return user


def get_candidates(user, line):
    result = user.run("completion", "zsh", "--line", line, "--json")
    assert (result.code, result.err) == (0, "")
    return set(result.json["candidates"])


def test_candidates(fleet):
    expected = {
        "ab rea": {"ready"},
        "A=1 ab --json help dep t": {"tree"},
        "ab --v": {"--version"},
        "ab ready --so": {"--sort"},
        "ab ready --sort i": {"impact"},
        "ab ready --sort=i": {"--sort=impact"},
        "ab list -s open,in": {"open,in_progress"},
        "ab list --context ": {"work", "personal"},
        "ab list --context work --rig ": {"api"},
        "ab rig remove ": {"api", "blog"},
        "ab context remove p": {"personal"},
        "ab show ": {"api-1", "api-77", "blog-1"},
        "ab show 'bl": {"blog-1"},
        "ab show api-2": {"api-2"},
        "ab show --rig blog ": {"blog-1"},
        "ab why api-1 ": set(),
        "ab show bead://b": {"bead://blog/"},
        "ab show bead://blog/": {"bead://blog/blog-1"},
        "ab reopen ": {"api-2"},
        "ab dep add api-1 bl": {"blog-1"},
        "ab close api-1 bl": {"blog-1"},
        "ab label add bl": {"blog-1"},
        "ab comments a": {"add", "api-1", "api-77"},
        'ab create "two words" --parent bl': {"blog-1"},
        "ab search -- --s": set(),
        "ab setup c": {"claude"},
        "ab completion --l": set(),
        "ab nonsense ": set(),
        "ab show --rig nowhere ": set(),
        "ab show bl\\": {"blog-1"},
        "ab dep add a b -t par": {"parent-child"},
    }
    assert {line: get_candidates(fleet, line) for line in expected} == expected


def test_candidates_with_ab_context_or_invalid_config(fleet):
    fleet.env["AB_CONTEXT"] = "personal"
    lines = "ab show ", "ab list --rig ", "ab list --context "
    assert [get_candidates(fleet, line) for line in lines] == [{"blog-1"}, {"blog"}, {"personal"}]
    fleet.write_config("[broken")
    assert (get_candidates(fleet, "ab show "), get_candidates(fleet, "ab doc")) == (set(), {"doctor"})


def test_truncated_list_includes_last_id(user):
    user.add_rig("api", *(bead(f"api-{n}") for n in range(1000, 1500)), bead("api-9"))
    candidates = get_candidates(user, "ab show ")
    assert len(candidates) == 200 and {"api-1000", "api-9"} <= candidates


def test_installed_plugin_completed(user, install):  # noqa: F811
    flags = "lambda parser: parser.add_argument('--ink', choices=['red'])"
    source = f"@hookimpl\ndef ab_commands(): return [command('paint', print, arguments={flags})]"
    install("paint", source, commands=["paint"])
    assert [get_candidates(user, line) for line in ("ab pai", "ab paint --i", "ab paint --ink ")] == [
        {"paint"},
        {"--ink"},
        {"red"},
    ]


RECORD = "printf '%s\\n' \"$*\" >> typed"
POSIX = f"ab() {{ {RECORD}; }}; allbeads() {{ {RECORD}; }}"
FISH = "function ab; echo $argv >> typed; end; function allbeads; ab $argv; end"
SHELLS = {
    "bash": (["bash", "--norc"], f'eval "$(allbeads completion bash)"; {POSIX}'),
    "zsh": (["zsh", "-f"], f'autoload compinit; compinit -u -D; eval "$(allbeads completion zsh)"; {POSIX}'),
    "fish": (["fish", "--no-config"], f"allbeads completion fish | source; {FISH}"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_a_real_shell(fleet, shell):
    argv, start = SHELLS[shell]
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (fleet.home / "some folder").mkdir()
    expected = {
        "ab rea\t--so\ti\t": "ready --sort impact",
        "allbeads dep t\tbl\t": "dep tree blog-1",
        "ab list --context=p\t": "list --context=personal",
        "ab show bead://b\t\t": "show bead://blog/blog-1",
        "ab show api-7\t": "show api-77",
        "ab rig add so\t": "rig add some folder",
        "ab show so\t": "show so",
        "true; ab search '$(touch ran)' --rig b\t": "search $(touch ran) --rig blog",
        "ab show api-\t\x15ab listed": "listed",
    }
    history_file = fleet.home / "typed"
    terminal, child_terminal = pty.openpty()
    streams = {"stdin": child_terminal, "stdout": child_terminal, "stderr": child_terminal}
    env, screen = fleet.env | {"TERM": "xterm"}, bytearray()

    def send_line(keys, count):
        os.write(terminal, f"{keys}\r".encode())
        deadline = time.monotonic() + 30
        while True:
            if select.select([terminal], [], [], 0.1)[0]:
                screen.extend(os.read(terminal, 65536))
            elif history_file.exists() and history_file.read_text().count("\n") >= count:
                return
            assert time.monotonic() < deadline, screen.decode(errors="replace")

    with subprocess.Popen(["setsid", "--ctty", *argv, "-i"], env=env, cwd=fleet.home, **streams) as process:
        try:
            for count, keys in enumerate([f"{start}; ab started", *expected], 1):
                send_line(keys, count)
        finally:
            process.kill()
            os.close(terminal)
            os.close(child_terminal)
    assert [line.rstrip("/") for line in history_file.read_text().splitlines()] == ["started", *expected.values()]
    assert not (fleet.home / "ran").exists()
    assert b"\x1b[2J '" not in screen
