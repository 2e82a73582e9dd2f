"""The Kanban board model and change detection, which the dashboard and the viewer share."""
