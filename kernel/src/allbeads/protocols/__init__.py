"""The types that hooks return, in one module for each kind of extension."""
