"""The errors that fixedwalk raises on purpose."""

__all__ = ["FixedwalkError", "FormatOverflowError", "InputError", "ReplayError", "StepError"]


class FixedwalkError(Exception):
    """Base class. The message is one line that names the cause and a way forward.

    The arguments are the parts of that line: text, and an `Option` wherever it names one.
    """

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class InputError(FixedwalkError, ValueError):
    """An argument or a file cannot be used as given."""


class StepError(InputError):
    """A chain reached a state from which its step cannot go on, as with an endless loop or an index out of range."""


class FormatOverflowError(FixedwalkError, OverflowError):
    """A result left its format's range under ``overflow="raise"``."""


class ReplayError(FixedwalkError, ArithmeticError):
    """mpmath disagreed with a faster reference, so the run's figures cannot be trusted."""
