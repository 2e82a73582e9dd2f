"""Public API of `allbeads-janitor`: the only module that other plugins may import."""

lazy from allbeads_janitor.runner import JanitorResult, TopicResult, run_janitor

__all__ = ["JanitorResult", "TopicResult", "run_janitor"]
