"""A project's adapter and policy, and the use cases that prepare a project for runs."""
