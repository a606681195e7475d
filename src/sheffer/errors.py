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
    """An external tool is missing, crashed or hung. ``printed`` is all that it said."""

    def __init__(self, message: str, printed: str = "") -> None:
        super().__init__(message)
        self.printed = printed


class TimeLimitError(ToolError):
    """A tool was stopped at its time limit."""


class ProofError(CheckError):
    """A property has a counterexample, or is unknown. ``proofs`` holds every verdict, as the report does."""

    def __init__(self, message: str, proofs: list[dict[str, object]] | None = None) -> None:
        super().__init__(message)
        self.proofs = proofs or []
