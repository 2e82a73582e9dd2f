"""The phases of a run. `state_machine` runs them in order, and each works on a `job.Job`."""
