"""Public API of `allbeads-setup`: the only module that other plugins may import."""

lazy from allbeads_setup.agent_guidance.prime import Briefing, build_briefing
lazy from allbeads_setup.config.values import Setting, get_setting, set_settings, unset_settings
lazy from allbeads_setup.doctor.runner import DoctorReport, run_checks
lazy from allbeads_setup.scaffold.generator import GeneratedPlugin, generate_plugin

__all__ = [
    "Briefing",
    "DoctorReport",
    "GeneratedPlugin",
    "Setting",
    "build_briefing",
    "generate_plugin",
    "get_setting",
    "run_checks",
    "set_settings",
    "unset_settings",
]
