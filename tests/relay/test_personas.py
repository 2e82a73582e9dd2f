"""A run's prompt includes a persona from the context's Boss."""

import pytest

from allbeads.testing import bead
from tests.relay.helpers import RelayHarness


@pytest.mark.parametrize(("labels", "expected_persona"), [([], "generalist"), (["persona:security"], "security")])
def test_label_overrides_default_persona(user, labels, expected_persona):
    app = RelayHarness(user, bead("app-1", labels=labels))
    user.env |= {f"GIT_{role}_{key}": "a@example.com" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    boss = user.home / "boss"
    user.json("boss", "init", boss, "--context", "work")
    for name in ("generalist", "security"):
        (boss / f"agents/personas/{name}.md").write_text(f"You are the {name} persona.\n")
    with (boss / ".boss/config.yaml").open("a") as config:
        config.write("\npersona: generalist\n")
    app.run_relay("run")
    prompt = app.read_prompt("coder", "first")
    assert [name for name in ("generalist", "security") if f"the {name} persona" in prompt] == [expected_persona]
