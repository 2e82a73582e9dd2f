"""Runs in a scratch environment: imports the given modules, runs `ab` commands, and prints the results as JSON."""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path

from allbeads.testing import User

modules, commands = json.loads(sys.argv[1])
import_errors = {}
for name in modules:
    try:
        importlib.import_module(name)
    except ImportError as error:
        import_errors[name] = error.name or traceback.format_exc()
user = User(Path.home())
user.env["PATH"] = os.environ["PATH"]
print(json.dumps([import_errors, [user.run(*command.split()) for command in commands]]))
