"""The files in a rig's checkout that apply to every agent turn."""
