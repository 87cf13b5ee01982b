"""An error as a sentence on stderr, and an exit code."""

import re
import sys

import click
from rich.text import Text

from evalstore import errors
from evalstore._internal.safe_text import one_line
from evalstore.client import RunFailed, TransportError
from evalstore_cli import output
from evalstore_cli.exits import Exit
from evalstore_cli.wording import in_flags

_EXITS: dict[Exit, tuple[type[errors.EvalstoreError], ...]] = {
    Exit.NOT_FOUND: (errors.NotFound, errors.Gone),
    Exit.INVALID: (errors.Invalid, errors.Malformed, errors.TooLarge, errors.UnsupportedMediaType),
    Exit.CONFLICT: (errors.Conflict,),
    Exit.DENIED: (errors.Unauthorized, errors.Forbidden),
    Exit.UNAVAILABLE: (errors.Unavailable, TransportError),
}


def report(ctx: click.Context, cause: errors.EvalstoreError | OSError) -> Exit:
    error = cause if isinstance(cause, errors.EvalstoreError) else _about_file(cause)
    if ctx.meta.get(output.WANTS_JSON):
        output.print_json(errors.error_to_json(error) | {"message": in_flags(error.message)}, sys.stderr)
    else:
        _print(error)
    if isinstance(error, RunFailed) and error.gate_failures:
        return Exit.ATTENTION
    return next((code for code, kinds in _EXITS.items() if isinstance(error, kinds)), Exit.FAILED)


def _print(error: errors.EvalstoreError) -> None:
    headline, unit, problems = error.message, "line", error.problems
    # An import's message runs its first few problems together, which a list shows better.
    run_on = re.match(r"([^.]+)\. (\w+) \d+: ", headline) if isinstance(error, errors.ImportInvalid) else None
    if run_on and len(problems) > 1:
        headline, unit = f"{run_on[1]}:", run_on[2].lower()
    output.note(Text.assemble(("Error: ", "bold red"), one_line(in_flags(headline))))
    if any(problem.message not in headline for problem in problems):
        for problem in problems:
            place = "" if problem.line is None else f"{unit} {problem.line}: "
            output.note(Text.assemble("  ", (place, "yellow"), one_line(in_flags(problem.message))))


def _about_file(cause: OSError) -> errors.EvalstoreError:
    place = f"{cause.filename}: " if cause.filename else ""
    error = errors.EvalstoreError(f"{place}{cause.strerror or cause}.")
    error.code = "LOCAL_FILE_ERROR"
    return error
