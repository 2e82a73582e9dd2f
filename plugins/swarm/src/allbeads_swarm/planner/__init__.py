"""An agent that splits an epic of the Boss over its rigs."""
