"""Storage plugin for Beads stores, in every layout that bd and br have used."""
