"""The version of the package and of what it stores."""

__all__ = ["FORMAT_VERSION", "__version__"]

__version__ = "0.2.0"

#: Written into every stored result. Raise it, with a migration, when a stored layout changes.
FORMAT_VERSION = 1
