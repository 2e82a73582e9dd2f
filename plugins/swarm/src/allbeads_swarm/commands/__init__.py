"""The commands `ab swarm`, `ab brief`, `ab boss plan` and `ab boss revise`."""
