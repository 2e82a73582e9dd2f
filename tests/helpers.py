import time


def get_ids(beads):
    return [bead["id"] for bead in beads]


def get_ready_ids(user, *flags):
    return set(get_ids(user.json("ready", "--limit", "0", *flags)))


def make_parent_edge(parent):
    return "parent-child", parent


def wait_until(condition, timeout=60, poll_interval=0.03):
    """Poll `condition` every `pause` seconds and return its first truthy result. Fail after `seconds`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after {timeout} seconds."
        time.sleep(poll_interval)
    return result
