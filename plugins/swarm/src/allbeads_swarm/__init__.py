"""Many relay runs at once: the patrol, budgets and the morning brief.

From the lowest layer up, the packages are `workers`, `costs`, `cluster`, `processes`, `scheduler`, `operations`,
`planner`, `brief` and `patrol`. `commands` and `dashboard` call them.
"""
