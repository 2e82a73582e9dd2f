"""Messages, inboxes, requests to the user, and the presence of agents."""
