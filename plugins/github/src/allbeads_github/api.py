"""Public API of `allbeads-github`: the only module that other plugins may import."""

lazy from allbeads_github.client import GitHubClient, connect_to_github
lazy from allbeads_github.mentions import escape_mentions
lazy from allbeads_github.repositories import find_repository

__all__ = ["GitHubClient", "connect_to_github", "escape_mentions", "find_repository"]
