"""The supervisor's git operations. They run no program that a worker could have written or selected."""
