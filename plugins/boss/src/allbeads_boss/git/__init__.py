"""The exchange of store files with a git remote.

It runs in a user's *checkout*, or in a *managed clone*: a partial, sparse clone that AllBeads keeps in its state
directory. A *mirror* is the managed clone of a rig that also has a checkout.
"""
