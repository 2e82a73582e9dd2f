import pytest

from allbeads.errors import NotFoundError
from allbeads.screen import CapturingScreen


@pytest.fixture
def host(user):
    user.write_config("[contexts.work]\n[contexts.personal]\n")
    return user.host()


def test_for_context_confines_only_the_new_host(host):
    confined = host.for_context("WORK")
    assert (confined.env["AB_CONTEXT"], list(confined.contexts)) == ("work", ["work"])
    assert set(host.contexts) == {"work", "personal"}


def test_confined_host_cannot_reach_another_context(host):
    with pytest.raises(NotFoundError, match="There is no context `personal`"):
        host.for_context("work").for_context("personal")


def test_derived_host_reloads_config_unless_reused(user, host):
    assert len(host.contexts) == 2
    user.write_config("[contexts.other]\n")
    assert list(host.derive().contexts) == ["other"]
    assert list(host.for_context("work", reuse_settings=True).contexts) == ["work"]


def test_derive_overrides(host):
    screen = CapturingScreen()
    derived = host.derive(env={"EXTRA": "1"}, cwd="/", screen=screen)
    assert (derived.env, derived.cwd, derived.screen) == ({**host.env, "EXTRA": "1"}, "/", screen)


def test_capturing_screen_collects_warnings_and_forwards_other_output(host):
    screen = CapturingScreen(host.screen)
    for message in ("first", "second", "first"):
        screen.warn(message)
    screen.note("note")
    screen.line("line")
    assert screen.warnings == ["first", "second"]
    assert (host.screen.out.getvalue(), host.screen.err.getvalue()) == ("line\n", "note\n")


def test_capturing_screen_with_callbacks_prints_nothing(capsys):
    warnings, notes = [], []
    screen = CapturingScreen(on_warning=warnings.append, on_note=notes.append)
    screen.warn("warning")
    screen.note("note")
    screen.line("line")
    assert (warnings, notes, screen.warnings) == (["warning"], ["note"], [])
    assert capsys.readouterr() == ("", "")
