"""The swarm's part of the dashboard. Every module but `tabs` requires `allbeads-views[tui]`."""
