import time

import pytest


@pytest.fixture
def rigs(user):
    """The rigs `api` and `web` in the context `work`, and `blog` in `personal`."""
    for name in ("api", "web", "blog"):
        user.write_store(name)
    user.write_config(
        '[contexts.work.rigs]\napi.path = "~/api"\nweb.path = "~/web"\n[contexts.personal.rigs]\nblog.path = "~/blog"\n'
    )


@pytest.fixture
def clock(monkeypatch):
    """A function that advances this process's `time.time` by a number of seconds."""
    real_time, offset = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real_time() + offset[0])

    def advance_clock(seconds):
        offset[0] += seconds

    return advance_clock
