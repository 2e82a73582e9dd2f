"""Long-lived role agents with memory, which users and other agents can ask questions.

Each package imports only those listed after it: `commands`, `polls`, `server`, `responder`, `snapshots`, `dispatch`,
`history`, `roles`.
"""
