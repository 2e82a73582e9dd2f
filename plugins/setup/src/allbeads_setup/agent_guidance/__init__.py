"""Commands that explain `ab` to agents and users."""
