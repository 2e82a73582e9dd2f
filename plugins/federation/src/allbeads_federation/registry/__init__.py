"""Discovery and registration of contexts and rigs."""
