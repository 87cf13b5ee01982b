"""The commands that generate examples, list generations and review their drafts."""

import re
from collections.abc import Sequence

import click

from evalstore._internal.readable import dropped_text
from evalstore.client import Client, DatasetRef, Ref, as_uuid
from evalstore.errors import Conflict
from evalstore.models.generations import Draft, Generation, GenerationStatus
from evalstore_cli import output, wording
from evalstore_cli.examples import content_fields
from evalstore_cli.exits import Exit
from evalstore_cli.options import connect, json_option, limit_options, message_option
from evalstore_cli.tables import Cell, Column, note_the_rest, print_fields, print_table

_MOST_RANGES = 10
_COLUMNS = [
    Column("generation", "bold"),
    Column("drafts", is_number=True),
    Column("about", stretch=1, is_optional=True),
    Column("started", "dim", is_optional=True),
]
_LIST_COLUMNS = [
    Column("generation", "bold"),
    Column("status"),
    Column("saved", is_number=True),
    Column("about", stretch=1, is_optional=True),
    Column("error", "red", stretch=2, is_optional=True),
    Column("started", "dim", is_optional=True),
]
_DEFAULT_COUNT = 10


@click.command("generate")
@click.argument("dataset", required=False)
@click.option("-n", "--count", type=click.IntRange(1), metavar="N", help="How many. By default, 10.")
@click.option("--target", metavar="AGENT", help="The registered agent that the examples are to test.")
@click.option("--focus", help="What the examples should be about. It may stand in for a target.")
@click.option(
    "--source",
    "sources",
    metavar="FILE",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    help="A text, Markdown or PDF document to draft from. Repeat it for more.",
)
@click.option("--like", metavar="RUN", help="Draft new cases in the manner of those that this run failed.")
@click.option("--evaluator", metavar="NAME", help="With --like, count only the failures of this evaluator.")
@click.option("--review", is_flag=True, help="Save only the drafts that you accept.")
@click.option(
    "--again", metavar="GENERATION", help="Repeat this one, for what it missed. Other options override its own."
)
@json_option
def generate_command(
    dataset: str | None,
    count: int | None,
    target: str | None,
    focus: str | None,
    sources: tuple[str, ...],
    like: str | None,
    evaluator: str | None,
    review: bool,
    again: str | None,
    as_json: bool,
) -> None:
    """Have the orchestrator agent draft examples for DATASET. Ctrl-C cancels.

    The dataset is created if there is none. Without DATASET, the orchestrator names a new one.
    """
    if not (target or focus or sources or like or again):
        raise click.UsageError("Give at least one of --target AGENT, --focus TEXT, --source FILE and --like RUN.")
    if evaluator and not like:
        raise click.UsageError("--evaluator needs --like RUN.")
    client = connect()
    if again:
        earlier = client.get_generation(again)
        if earlier.sources and not sources:
            names = ", ".join(source.filename for source in earlier.sources)
            raise click.UsageError(f"Documents are not kept. Give them again with --source: {names}.")
        dataset = dataset or (str(earlier.dataset_id) if earlier.dataset_id else earlier.name)
        count, review = count or earlier.count_to_retry, review or earlier.review
        target, focus = target or earlier.target_agent, focus or earlier.focus
        if earlier.like and not like:
            like, evaluator = str(earlier.like.run_id), earlier.like.evaluator
    existing: DatasetRef | None = None
    if dataset is not None:
        existing = dataset if as_uuid(dataset) else client.find_dataset(dataset)
    name = None if existing else dataset
    job = client.generate(
        existing,
        name=name,
        count=count or _DEFAULT_COUNT,
        target_agent=target,
        focus=focus,
        sources=sources,
        like={"run_id": like, "evaluator": evaluator} if like else None,
        review=review,
        retry_of=again,
    )
    try:
        generation = _follow(client, job)
    except KeyboardInterrupt:
        _print_outcome(client, client.cancel_generation(job), as_json)
        raise SystemExit(Exit.INTERRUPTED) from None

    was_cancelled_elsewhere = generation.status is GenerationStatus.CANCELLED
    if generation.status is GenerationStatus.AWAITING_REVIEW and not as_json:
        generation = _review_drafts(client, generation)
    _print_outcome(client, generation, as_json)
    if was_cancelled_elsewhere:
        raise SystemExit(Exit.FAILED)


@click.command("generations")
@click.argument("dataset", required=False)
@click.option("--pending", is_flag=True, help="Only those that are drafting, await review, or fell short.")
@click.option("--dismiss", metavar="GENERATION", help="Put this one's failure aside, so that it is no longer pending.")
@limit_options(on_terminal=20)
@json_option
def generations_command(
    dataset: str | None, pending: bool, dismiss: str | None, limit: int | None, as_json: bool
) -> None:
    """List the generations of DATASET, or all of them, latest first. `generate --again` tries one again."""
    client = connect()
    if dismiss:
        job = client.dismiss_generation(dismiss)
        said = "Dismissed the generation." if job.dismissed else "The generation has no failure to dismiss."
        output.print_json(job) if as_json else output.say(said)
        return
    jobs = client.list_generations(dataset, pending=pending, limit=limit)
    if as_json:
        output.print_json(jobs)
    elif not jobs.total:
        output.note("No generation is pending." if pending else "There are no generations.")
    else:
        print_table(_LIST_COLUMNS, map(_row, jobs))
        note_the_rest(jobs, "generation")


def _row(job: Generation) -> tuple[Cell, ...]:
    saved = f"{job.created:,} of {job.requested:,}"
    return str(job.id), job.status, saved, _subject(job), job.error.message if job.error else None, job.created_at


@click.command("review")
@click.argument("generation_id", metavar="[GENERATION]", required=False)
@click.option("--accept", metavar="WHICH", help="Save these drafts (all, or such as 1,3-5) and reject the others.")
@click.option("--reject", is_flag=True, help="Reject all the drafts.")
@message_option
@json_option
def review_command(
    generation_id: str | None, accept: str | None, reject: bool, message: str | None, as_json: bool
) -> None:
    """Show a GENERATION's drafts, and accept or reject them. Without one, list those that await review."""
    if accept is not None and reject:
        raise click.UsageError("Give --accept or --reject, but not both.")
    answer = "none" if reject else accept
    if generation_id is None:
        if answer is not None:
            raise click.UsageError("Name the generation. `evalstore review` lists them.")
        _list_waiting(connect(), as_json)
        return

    client = connect()
    generation = _follow(client, generation_id)
    if generation.status is not GenerationStatus.AWAITING_REVIEW:
        raise Conflict(f"The generation has ended ({generation.status}), so it has no drafts to review.")
    if answer is not None:
        chosen = _choose(client.list_drafts(generation), answer)
        _print_outcome(client, client.accept_drafts(generation, chosen, message=message), as_json)
    elif as_json:
        output.print_json(client.list_drafts(generation))
    else:
        _print_outcome(client, _review_drafts(client, generation, message), as_json)


def _list_waiting(client: Client, as_json: bool) -> None:
    waiting = [job for job in client.list_generations(pending=True) if job.status is GenerationStatus.AWAITING_REVIEW]
    if as_json:
        output.print_json(waiting)
    elif not waiting:
        output.note("No generation awaits review.")
    else:
        rows = [(str(job.id), job.drafted, _subject(job), job.created_at) for job in waiting]
        print_table(_COLUMNS, rows)


def _subject(job: Generation) -> str | None:
    documents = ", ".join(source.filename for source in job.sources)
    return job.focus or documents or (f"failures of run {job.like.run_id}" if job.like else job.target_agent)


def _follow(client: Client, generation: Ref) -> Generation:
    with output.bar("Waiting for a worker") as update:

        def show(state: Generation) -> None:
            if state.drafted or state.status is GenerationStatus.RUNNING:
                update(f"Drafted {state.drafted:,} of {state.requested:,}", state.drafted, state.requested)

        return client.wait_for_generation(generation, progress=show)


def _review_drafts(client: Client, generation: Generation, message: str | None = None) -> Generation:
    """Show the drafts, and ask which to keep if there is somebody to ask."""
    drafts = client.list_drafts(generation)
    for number, draft in enumerate(drafts, 1):
        output.say(f"Draft {number}", "bold")
        print_fields(list(content_fields(draft)), indent=2)
        output.say()
    if not (output.can_ask() and output.on_terminal()):
        return generation
    try:
        chosen = click.prompt(
            "Accept all, none, or some (1,3-5)?",
            default="later",
            value_proc=lambda answer: None if answer == "later" else _choose(drafts, answer),
            prompt_suffix=" ",
            err=True,
        )
    except click.Abort:
        output.note(f"\nThe drafts are kept for `{wording.command_line('review', generation.id)}`.")
        raise
    return generation if chosen is None else client.accept_drafts(generation, chosen, message=message)


def _choose(drafts: Sequence[Draft], answer: str) -> list[Draft]:
    if (word := answer.strip().lower()) in ("all", "none"):
        return list(drafts) if word == "all" else []
    numbers: set[int] = set()
    for part in re.split(r"\s*,\s*|\s+", word):
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        if not span or not 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(drafts):
            raise click.UsageError(f"{part!r} is not all, none, or a number or range from 1 to {len(drafts)}.")
        numbers.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return [drafts[number - 1] for number in sorted(numbers)]


def _print_outcome(client: Client, generation: Generation, as_json: bool) -> None:
    if as_json:
        output.print_json(generation)
    elif generation.status is GenerationStatus.AWAITING_REVIEW:
        command = wording.command_line("review", generation.id)
        output.say(f"{wording.counted(generation.drafted, 'draft')} to review: {command}")
    elif generation.created and generation.dataset_id:
        dataset = client.get_dataset(generation.dataset_id)
        output.say(f"Added {wording.counted(generation.created, 'example')} to {dataset.name}.", "bold")
        output.note(f"To see the dataset: {wording.command_line('show', dataset.name)}")
    else:
        output.say("The generation was cancelled, and nothing was saved.")
    if not as_json:
        _print_report(generation)
    if generation.error:
        output.warn(generation.error.message)
    if generation.status is GenerationStatus.PARTIAL:
        raise SystemExit(Exit.ATTENTION)


def _print_report(generation: Generation) -> None:
    if generation.dropped:
        output.note(f"Dropped drafts: {dropped_text(generation.dropped)}.")
    for source in generation.sources:
        if uncovered := source.uncovered:
            count = sum(each.last_passage - each.first_passage + 1 for each in uncovered)
            places = ", ".join(each.location for each in uncovered[:_MOST_RANGES])
            more = " and more, which --json lists" if len(uncovered) > _MOST_RANGES else ""
            passages = wording.counted(source.passages, "passage")
            output.note(f"{source.filename}: no example for {count:,} of {passages}, at {places}{more}.")
    for warning in generation.warnings:
        output.warn(warning)
