# Lets mypy derive the module name of kinds/opencode.py, which contrib/acp imports. It is not part of the wheel.
