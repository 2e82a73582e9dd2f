"""Benchmarks that compare AllBeads with its speed targets and with other tools. See docs/performance.md.

Each suite is a module with a function `run_benchmark(directory, seed, report)`. It generates its data from `seed` in
the empty `directory`, and adds its measurements to `report`.
"""

SUITES = (
    "reading",
    "writing",
    "postmaster",
    "redis",
    "sheriff",
    "janitor",
    "relay",
    "swarm",
    "ask",
    "brief",
    "soak",
    "machines",
    "github",
    "jira",
    "dashboard",
    "graph",
    "viewer",
    "sweep",
)
