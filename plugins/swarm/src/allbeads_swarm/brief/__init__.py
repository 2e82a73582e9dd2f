"""The brief: the decisions that wait for the user, and the activity since the last brief."""
