"""Public API of `allbeads-gates`: the only module that other plugins may import."""

lazy from allbeads_gates.attribution import is_ai_attribution
lazy from allbeads_gates.commands import run_gate_command
lazy from allbeads_gates.file_types import is_sample_path, is_test_path
lazy from allbeads_gates.paths import PathPatterns
lazy from allbeads_gates.privacy import find_private_data, redact_secrets
lazy from allbeads_gates.secrets import find_secrets, is_random_string

__all__ = [
    "PathPatterns",
    "find_private_data",
    "find_secrets",
    "is_ai_attribution",
    "is_random_string",
    "is_sample_path",
    "is_test_path",
    "redact_secrets",
    "run_gate_command",
]
