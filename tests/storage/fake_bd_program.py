"""A fake bd. `tests.bd.FakeBd` installs it, and writes each store's behavior to the directory in its first argument."""

import fcntl
import json
import os
import sys
import time


def append_log(directory, name, entry):
    with open(os.path.join(directory, name), "a") as file:
        file.write(json.dumps(entry) + "\n")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("the fake bd timed out")
        time.sleep(0.01)


def main(directory, *args):
    store = os.path.basename(os.path.dirname(os.environ["BEADS_DIR"]))
    with open(os.path.join(directory, f"{store}.json")) as file:
        script = json.load(file)
    running = os.open(os.path.join(directory, f"{store}.running"), os.O_CREAT)
    try:
        fcntl.flock(running, fcntl.LOCK_EX | fcntl.LOCK_NB)
        overlapped = False
    except BlockingIOError:
        overlapped = True
    call = {"store": store, "words": args, "env": dict(os.environ), "pid": os.getpid(), "overlapped": overlapped}
    append_log(directory, "calls", call)

    def list_calling_stores():
        with open(os.path.join(directory, "calls")) as file:
            return {json.loads(line)["store"] for line in file if line.endswith("\n")}

    wait_until(lambda: len(list_calling_stores()) >= script.get("barrier_size", 0))
    wait_until(lambda: "waits_for" not in script or os.path.exists(script["waits_for"]))
    if unknown := set(args) & set(script.get("unknown_flags", ())):
        sys.exit(f"Error: unknown flag: {unknown.pop()}")
    if "fails" in script:
        sys.exit(script["fails"])
    if "export" in args:
        sys.stdout.writelines(json.dumps(row) + "\n" for row in script["rows"])
    elif "comments" in args:
        print(json.dumps(script.get("comments", [])))
    elif args[0] not in ("dolt", "bootstrap"):
        sys.exit(f"the fake bd has no answer to {args}")


if __name__ == "__main__":
    main(*sys.argv[1:])
