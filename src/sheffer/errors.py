"""The errors that users see. Each carries the exit status of the command line."""


class ShefferError(Exception):
    """A failure whose message is complete without a traceback."""

    exit_status = 1


class InputError(ShefferError):
    """A file, option or formula cannot be used as given."""

    exit_status = 2


class CheckError(ShefferError):
    """A check failed: a mismatch, the clock, the budget or the error target."""


class ToolError(ShefferError):
    """An external tool is missing, crashed or hung."""
