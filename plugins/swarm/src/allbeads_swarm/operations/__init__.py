"""The use cases behind `ab swarm`: inspecting and controlling workers, and reading and setting budgets."""
