"""How the worker scores: with registered judges, and with a child process for long texts."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evalstore._internal.text_files import as_text, decode
from evalstore.errors import ArtifactGone
from evalstore.evaluation import judging
from evalstore.evaluation.judging import Material, Score
from evalstore.evaluation.output import Output, storable
from evalstore.evaluation.scoring import Check, Conversation, Result, Scores
from evalstore.models.agents import Agent
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.evaluators import Evaluator
from evalstore.models.generations import JobError
from evalstore_runtime.messages.trials import InputFile, Scoring, TrialTask
from evalstore_runtime.subprocesses import forked
from evalstore_worker.agents.calls import (
    AgentError,
    BadReply,
    OutOfTime,
    Question,
    QuestionFile,
    Reply,
    Throttled,
    Undeliverable,
    quote,
)
from evalstore_worker.agents.clients import AgentClients
from evalstore_worker.agents.statuses import Refused
from evalstore_worker.trials.api import TrialAccess
from evalstore_worker.trials.child import send_scores
from evalstore_worker.waiting import in_seconds

_JUDGE_CODES = {BadReply: "JUDGE_INVALID_RESPONSE", OutOfTime: "JUDGE_TIMEOUT", Throttled: "JUDGE_TIMEOUT"}
# How servers refuse a file that is too large, or that their model cannot take.
_REFUSED_FILE = (400, 413, 415, 422, 500)

LIMIT_SECONDS = 30
_MEMORY_BYTES = 2_000_000_000

# Texts up to this size take a few milliseconds to score, which is far less than starting a process.
_INLINE_CHARACTERS = 20_000
_PROCESSES = 2
_TOO_MUCH_WORK = JobError(
    code="EVALUATOR_LIMIT_REACHED",
    message=f"Scoring took more than {LIMIT_SECONDS} s or 2 GB. Shorten the example's references.",
)


class Scorer:
    def __init__(self, agents: AgentClients) -> None:
        self._agents = agents
        self._heuristics = Heuristics()

    async def score(self, trial: TrialTask, outputs: Sequence[Output], scoring: Scoring, access: TrialAccess) -> Scores:
        references = scoring.references
        if scoring.has_expected_file and (scoring.judges or not references.turns[0].response):
            references = replace(references, file_text=decode(await access.read(ArtifactRole.EXPECTED)))
        judges = _Judges(self._agents, scoring.judges, in_seconds(trial.timeout), trial.file, access)
        conversation = Conversation(trial.task, references, outputs)
        return await conversation.score(scoring.evaluators, self._heuristics.score, judges.grade)


@dataclass
class _Judges:
    """The judges of one trial. All their verdicts share one deadline."""

    agents: AgentClients
    by_name: Mapping[str, Agent]
    deadline: float
    input_file: InputFile | None
    access: TrialAccess
    _content: bytes | None = None

    async def grade(self, evaluator: Evaluator, material: Material, rubric: str | None) -> Score | JobError:
        judge = self.by_name[evaluator.judge_agent or ""]
        try:
            reply = await self._ask(judge, material, rubric)
            if (verdict := judging.read_verdict(reply.text, material["response"])) is None:
                cause = f"gave no single score from 0 to 1{quote(judge, reply.text) or ' (its reply was empty)'}"
                raise BadReply(judge, cause, judging.ADVICE)
        except AgentError as error:
            return job_error(_JUDGE_CODES.get(type(error), "JUDGE_UNREACHABLE"), error)
        return verdict

    async def _ask(self, judge: Agent, material: Material, rubric: str | None) -> Reply:
        """A text file joins the material, and any other is attached. The judge is told of what it does not get."""

        async def ask(material: Material, attached: QuestionFile | None = None) -> Reply:
            prompt = judging.prompt_for_judge(material, rubric)
            self.deadline += await self.access.wait_for_turn(judge)
            question = Question(prompt, reply_schema=judging.VERDICT_SCHEMA, file=attached)
            return await self.agents.ask(judge, question, self.deadline)

        if (file := self.input_file) is None:
            return await ask(material)
        content = await self._read_input()
        text = None if content is None else as_text(content)
        if content is not None and text is None and judge.file_delivery != "uri":
            named = {"filename": file.filename, "media_type": file.mime_type, "attached": True}
            try:
                return await ask({"input_file": named} | material, QuestionFile(file.filename, file.mime_type, content))
            except (Undeliverable, Refused) as error:
                if isinstance(error, Refused) and error.status not in _REFUSED_FILE:
                    raise
        return await ask(judging.with_input_file(material, file.filename, file.mime_type, text))

    async def _read_input(self) -> bytes | None:
        """None if the file was destroyed after the agent got it."""
        if self._content is None:
            with contextlib.suppress(ArtifactGone):
                self._content = await self.access.read(ArtifactRole.INPUT)
        return self._content


class Heuristics:
    """Scores long texts in a child process, off the event loop. In a thread, the libraries would hold the GIL."""

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(_PROCESSES)

    async def score(self, checks: Sequence[Check]) -> list[Result]:
        sizes = [len(c.response or "") * max(1, len(c.references)) + sum(map(len, c.references)) for c in checks]
        is_small = max(sizes, default=0) <= _INLINE_CHARACTERS and sum(sizes) <= 10 * _INLINE_CHARACTERS
        # Even a short pattern can take any time or memory to compile.
        if is_small and all(check.kind != "regex" for check in checks):
            return [check.result() for check in checks]
        results: list[Result] = [_TOO_MUCH_WORK] * len(checks)
        async with self._slots, forked(send_scores, checks, memory_bytes=_MEMORY_BYTES) as child:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LIMIT_SECONDS):
                    while isinstance(message := await child.receive(), tuple):
                        place, result = message
                        results[place] = result
        return results


def job_error(code: str, error: Exception) -> JobError:
    return JobError(code=code, message=storable(str(error)))
