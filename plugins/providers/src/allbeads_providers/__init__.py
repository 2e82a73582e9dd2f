"""The base of all providers: accounts, logins, and running an agent process.

`allbeads_providers.kinds` is a namespace package, to which each built-in provider's distribution adds one module.
"""

from pkgutil import extend_path

# In an editable install, each of those distributions has its own directory on `sys.path`.
__path__ = extend_path(__path__, __name__)
