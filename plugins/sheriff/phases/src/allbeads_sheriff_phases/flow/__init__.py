"""The synchronization of work between a Boss and its rigs. Every step is idempotent, whichever Sheriff applies it.

An *original* is a Boss's bead with a `rig:NAME` label, and its *copy* is the bead handed down to that rig. A *raised*
bead is the Boss's copy of work that one rig discovered for another.
"""
