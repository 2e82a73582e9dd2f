import pytest


@pytest.fixture(params=["jsonl", "dolt"])
def make_rig(request, user):
    """Return a function that registers a rig with these beads, as a JSONL store or a real bd store."""
    if request.param == "jsonl":
        return user.add_rig
    return request.getfixturevalue("bd").create_store
