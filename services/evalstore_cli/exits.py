from enum import IntEnum


class Exit(IntEnum):
    """The exit codes other than 0."""

    FAILED = 1
    """Another failure: a local file, a failed generation, a stalled or cancelled run, or a fault in the server."""
    USAGE = 2
    """Wrong usage. `config plan` and `config apply` give 4 for that, since with `--detailed-exit-code` 2 means that
    changes are pending."""
    NOT_FOUND = 3
    """There is no such dataset, example, version or file."""
    INVALID = 4
    """The input is invalid or too large."""
    CONFLICT = 5
    """Refused to keep something safe: a conflict, an unsafe import, or a question that got no yes."""
    DENIED = 6
    """The token is missing or wrong, or its role is too low."""
    UNAVAILABLE = 7
    """The server cannot be reached or stayed busy, or `doctor` finds something down."""
    ATTENTION = 8
    """Done, with something to look at: a gate failed, a run's agent could not be measured, a check has findings, `diff
    --exit-code` has changes, a generation saved too few examples, or a replayed dead letter was refused."""
    INTERRUPTED = 130
    """Interrupted by Ctrl-C."""
    BROKEN_PIPE = 141
    """The reader of the output went away, as `head` does."""
