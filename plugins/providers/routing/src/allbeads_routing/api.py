"""Public API of `allbeads-routing`: the only module that other plugins may import."""

lazy from allbeads_routing.router import DefaultRouter, is_retryable_outcome

__all__ = [
    "DefaultRouter",
    "is_retryable_outcome",
]
