"""`ab lock`."""

import json
import signal
import time

import pytest

pytestmark = pytest.mark.usefixtures("rigs")


def acquire_lock(user, name, *args):
    return user.run("lock", "acquire", *args, "--as", f"{name}@api", "--json")


def list_held_locks(user):
    return [(lock["holder"], lock["path"]) for lock in user.json("lock", "list")]


def start_waiter(user, name, *paths):
    """Start a process that waits, and return once it is in the queue."""
    child = user.start("lock", "acquire", *paths, "--as", f"{name}@api", "--wait", "60", "--json")
    while not any(f"{name}@api" in lock["waiting"] for lock in user.json("lock", "list")):
        assert child.poll() is None, child.communicate()
        time.sleep(0.02)
    return child


def wait_for_grant(child):
    out, err = child.communicate(timeout=60)
    assert child.returncode == 0, out + err
    return json.loads(out)


def test_conflict_error_has_details_and_grants_nothing(user):
    [lock] = acquire_lock(user, "ann", "src", "--reason", "Refactoring", "--ttl", "30m").json
    result = acquire_lock(user, "bo", "free.py", "src/a.py")
    error = result.json["error"]
    assert (result.code, error["options"]) == (3, ["WAIT", "STEAL", "ABORT"])
    assert all(expected in error["message"] for expected in ("ann@api", "Refactoring", lock["expires_at"]))
    assert list_held_locks(user) == [("ann@api", "src")]
    assert user.json("lock", "acquire", "src", "--as", "bo@web")
    for address in ("ann@api", "bo@api", "human@localhost"):
        assert user.json("mail", "inbox", "--as", address) == []


def test_shared_locks_exclude_exclusive_ones(user):
    assert [acquire_lock(user, name, "a.py", "--shared").code for name in ("ann", "bo")] == [0, 0]
    assert acquire_lock(user, "ann", "a.py").code == 3
    user.json("lock", "release", "--as", "bo@api")
    assert acquire_lock(user, "ann", "a.py").json[0]["fence"] == 3
    assert (acquire_lock(user, "bo", "a.py", "--shared").code, len(list_held_locks(user))) == (3, 1)


def test_reacquire_renew_and_expire(user, clock):
    [first] = acquire_lock(user, "ann", "a.py", "--ttl", "100").json
    assert acquire_lock(user, "ANN", "./a.py", "--ttl", "1", "--shared").json == [first]
    clock(90)
    assert user.json("lock", "renew", "--as", "ann@api", "--ttl", "100")[0]["fence"] == first["fence"]
    clock(90)
    assert acquire_lock(user, "bo", "a.py").code == 3
    clock(11)
    assert user.run("lock", "renew", "a.py", "--as", "ann@api").code == 3
    assert acquire_lock(user, "bo", "a.py").json[0]["fence"] > first["fence"]
    assert user.json("lock", "release", "a.py", "--as", "ann@api") == []
    assert list_held_locks(user) == [("bo@api", "a.py")]


@pytest.mark.parametrize("ttl", ["0", "-5", "nan", "inf", "8d", "soon"])
def test_invalid_ttl_rejected(user, ttl):
    assert acquire_lock(user, "ann", "a.py", "--ttl", ttl).code == 2


def test_list_writes_nothing(user, clock):
    acquire_lock(user, "ann", "a.py", "--ttl", "5")
    acquire_lock(user, "ann", "b.py")
    clock(10)
    file = user.home / ".local/state/allbeads/mail/work.sqlite"
    before = file.read_bytes()
    file.chmod(0o400)
    assert list_held_locks(user) == [("ann@api", "b.py")]
    assert file.read_bytes() == before


def test_queue_is_first_in_first_out(user):
    acquire_lock(user, "ann", "a.py", "--shared")
    first, second = start_waiter(user, "bo", "a.py", "b.py"), start_waiter(user, "cy", "a.py")
    assert acquire_lock(user, "di", "a.py", "--shared").json["error"]["conflicts"][0]["queued"]
    assert acquire_lock(user, "di", "b.py").code == 3
    assert acquire_lock(user, "ann", "b.py").code == 0, "a holder that blocks the queue must not wait for the queue"
    user.json("lock", "release", "--as", "ann@api")
    wait_for_grant(first)
    assert (list_held_locks(user), second.poll()) == ([("bo@api", "a.py"), ("bo@api", "b.py")], None)
    user.json("lock", "release", "--as", "bo@api")
    assert wait_for_grant(second)[0]["holder"] == "cy@api"


def test_waiter_gets_expired_lock_or_times_out(user):
    acquire_lock(user, "ann", "a.py", "--ttl", "0.3")
    assert acquire_lock(user, "bo", "a.py", "--wait", "30").code == 0
    assert acquire_lock(user, "cy", "a.py", "--wait", "0.1").code == 3
    assert user.json("lock", "list")[0]["waiting"] == []


def test_killed_waiter_ticket_expires(user, clock):
    acquire_lock(user, "ann", "a.py")
    waiter = start_waiter(user, "bo", "a.py")
    waiter.send_signal(signal.SIGKILL)
    waiter.communicate()
    user.json("lock", "release", "--as", "ann@api")
    clock(7)
    assert acquire_lock(user, "cy", "a.py").code == 0


def test_deadlock_rejected(user):
    for name in ("ann", "bo", "cy"):
        acquire_lock(user, name, f"{name}.py")
    waiters = [start_waiter(user, "ann", "bo.py"), start_waiter(user, "bo", "cy.py")]
    result = acquire_lock(user, "cy", "ann.py", "--wait", "60")
    assert (result.code, result.json["error"]["code"]) == (3, "deadlock")
    for name in ("cy", "bo"):
        user.json("lock", "release", "--as", f"{name}@api")
        wait_for_grant(waiters.pop())


def test_steal_needs_approval(user):
    acquire_lock(user, "ann", "src", "--reason", "Refactoring")
    request_ids = [
        acquire_lock(user, "bo", "src/a.py", "--steal", "--reason", "Hot fix").json["error"]["request"]
        for _ in range(2)
    ]
    [request] = user.json("mail", "requests")
    assert (request_ids, list_held_locks(user)) == ([request["id"]] * 2, [("ann@api", "src")])
    assert all(expected in request["body"] for expected in ("Refactoring", "Hot fix"))

    user.json("mail", "approve", request["id"])
    assert list_held_locks(user) == [("bo@api", "src/a.py")]
    [notice] = user.json("mail", "inbox", "--as", "ann@api")
    assert (notice["type"], notice["critical"]) == ("UNLOCK", True)
    assert [message["type"] for message in user.json("mail", "inbox", "--as", "bo@api")] == ["RESPONSE", "LOCK"]


def test_denied_or_stale_steal_changes_nothing(user):
    acquire_lock(user, "ann", "a.py")
    user.json("mail", "deny", acquire_lock(user, "bo", "a.py", "--steal").json["error"]["request"])
    request = acquire_lock(user, "bo", "a.py", "--steal").json["error"]["request"]
    user.json("lock", "release", "--as", "ann@api")
    acquire_lock(user, "cy", "a.py")
    assert "Nothing was taken" in user.json("mail", "approve", request)["body"]
    assert list_held_locks(user) == [("cy@api", "a.py")]


def test_break_restricted_to_user(user):
    acquire_lock(user, "ann", "src", "other.py")
    for variable, value in (("AB_AGENT", "bo@api"), ("AB_CONTEXT", "work")):
        user.env[variable] = value
        assert user.run("lock", "break", "src", "--rig", "api", "--json").json["error"]["code"] == "forbidden"
        del user.env[variable]
    user.json("lock", "break", "src/a.py", "--rig", "api", "--reason", "Stuck")
    assert list_held_locks(user) == [("ann@api", "other.py")]
    assert "Stuck" in user.json("mail", "inbox", "--as", "ann@api")[0]["body"]
    user.json("lock", "break", "--holder", "ann@api")
    assert list_held_locks(user) == []


def test_concurrent_processes_have_one_winner(user):
    paths = ["src/a.py", "src", "src/*.py", "**/a.py"]
    children = [user.start("lock", "acquire", paths[index % 4], "--as", f"agent-{index}@api") for index in range(32)]
    outputs = [child.communicate(timeout=120) for child in children]
    assert sorted(child.returncode for child in children) == [0] + [3] * 31, outputs
    assert len(list_held_locks(user)) == 1


def test_nested_rig_path_rejected(user):
    user.add_rig("api/sub")
    assert user.json("lock", "acquire", "a.py", "--as", "bo@sub")
    assert "Lock it in sub" in acquire_lock(user, "ann", "sub/a.py").json["error"]["hint"]


def test_steal_requests_are_per_path_and_not_answerable(user):
    acquire_lock(user, "ann", "src")
    first, second = (
        acquire_lock(user, "bo", path, "--steal").json["error"]["request"] for path in ("src/a.py", "src/b.py")
    )
    assert user.run("mail", "reply", first, "--body", "yes").code == 2
    assert [request["id"] for request in user.json("mail", "requests")] == [first, second]


def test_release_directory_releases_own_nested_locks(user):
    acquire_lock(user, "ann", "src/a.py", "src2/a.py")
    acquire_lock(user, "bo", "src/b.py")
    user.json("lock", "release", "src", "--as", "ann@api")
    assert list_held_locks(user) == [("ann@api", "src2/a.py"), ("bo@api", "src/b.py")]
