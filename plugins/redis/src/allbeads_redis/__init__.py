"""A context's mail, locks, leases and budgets on Redis or Valkey."""
