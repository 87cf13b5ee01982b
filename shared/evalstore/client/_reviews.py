from typing import Unpack

from evalstore.client._datasets import DatasetMethods
from evalstore.client._options import DatasetRef, ExampleRef, Ref, SelectionOptions, WriteOptions, id_of
from evalstore.client._session import HttpCall, Listing
from evalstore.models.examples import Example
from evalstore.models.health import ExampleScores, HealthFinding, HealthSummary
from evalstore.models.reviews import Agreement, LoggedReply, Reference, Review, ReviewStep

_REVIEW = "/trials/{trial_id}/reviews/{evaluator}"
_DISMISSAL = "/examples/{example_id}/dismissed-findings/{kind}"


class ReviewMethods(DatasetMethods):
    async def next_review(
        self,
        run: Ref,
        evaluator: str | None = None,
        *,
        trial: Ref | None = None,
        disagreements: bool = False,
        **selection: Unpack[SelectionOptions],
    ) -> ReviewStep:
        """A trial that you have yet to review, or the given one. Its scores are left out until you have."""
        fields = {"evaluator": evaluator, "trial_id": trial and id_of(trial), "disagreements": disagreements}
        call = HttpCall("GET /runs/{run_id}/review", {**selection, **fields, "run_id": id_of(run)})
        return await self._session.one(ReviewStep, call)

    async def review_trial(self, trial: Ref, evaluator: str, value: float, reason: str | None = None) -> Review:
        """Give your verdict, from 0 for wrong to 1 for right. It replaces your earlier one, and never the score."""
        fields = {"trial_id": id_of(trial), "evaluator": evaluator, "value": value, "reason": reason}
        return await self._session.one(Review, HttpCall(f"PUT {_REVIEW}", fields))

    async def delete_review(self, trial: Ref, evaluator: str, *, reviewer: str | None = None) -> None:
        """Withdraw your verdict. An admin may name another `reviewer`."""
        fields = {"trial_id": id_of(trial), "evaluator": evaluator, "reviewer": reviewer}
        await self._session.content(HttpCall(f"DELETE {_REVIEW}", fields))

    async def list_reviews(
        self, run: Ref, evaluator: str | None = None, *, trial: Ref | None = None, limit: int | None = None
    ) -> Listing[Review]:
        """People's verdicts on a run's trials, oldest first, each beside the evaluator's score."""
        fields = {"run_id": id_of(run), "evaluator": evaluator, "trial_id": trial and id_of(trial)}
        return await self._session.listing(Review, HttpCall("GET /runs/{run_id}/reviews", fields), limit)

    async def agreement(
        self, run: Ref, evaluator: str | None = None, *, pass_mark: float | None = None, limit: int = 100
    ) -> list[Agreement]:
        """How well each evaluator agrees with people, with up to `limit` trials in which it does not."""
        fields = {"run_id": id_of(run), "evaluator": evaluator, "pass_mark": pass_mark, "limit": limit}
        return await self._session.one(list[Agreement], HttpCall("GET /runs/{run_id}/agreement", fields))

    async def accept_answer(
        self, trial: Ref, into: Reference = "acceptedResponses", **options: Unpack[WriteOptions]
    ) -> Example:
        """Make a trial's answer a further right answer of its example, or the expected one.

        A reference that has changed since the trial is replaced only with `if_version`.
        """
        call = HttpCall("POST /trials/{trial_id}/accept", {**options, "trial_id": id_of(trial), "into": into})
        return await self._session.one(Example, call)

    async def list_logged_replies(
        self, dataset: DatasetRef, *, after: int = 0, limit: int | None = None
    ) -> Listing[LoggedReply]:
        """The examples from logs that have no reference yet, with their replies. `after` is a sequence number."""
        call = await self._about(dataset, "GET /datasets/{dataset_id}/logged-replies", after=after)
        return await self._session.listing(LoggedReply, call, limit)

    async def confirm_reply(
        self,
        example: ExampleRef,
        expected_response: str | None = None,
        *,
        tool_calls: bool | None = None,
        **options: Unpack[WriteOptions],
    ) -> Example:
        """Make an example's logged reply its reference, or else `expected_response`. `tool_calls` expects its calls."""
        fields = {"example_id": id_of(example), "expected_response": expected_response, "tool_calls": tool_calls}
        return await self._session.one(Example, HttpCall("POST /examples/{example_id}/confirm", {**options, **fields}))


class HealthMethods(DatasetMethods):
    async def health(
        self,
        dataset: DatasetRef,
        *,
        kind: str | None = None,
        evaluator: str | None = None,
        dismissed: bool = False,
        limit: int | None = None,
    ) -> Listing[HealthFinding]:
        """What the dataset's runs say is wrong with it. `kind` is "suspectReference", "alwaysFails" or "flaky"."""
        fields = {"kind": kind, "evaluator": evaluator, "dismissed": dismissed}
        call = await self._about(dataset, "GET /datasets/{dataset_id}/health", True, **fields)
        return await self._session.listing(HealthFinding, call, limit)

    async def health_summary(self, dataset: DatasetRef, *, evaluator: str | None = None) -> HealthSummary:
        """How many findings of each kind there are, and which runs they rest on."""
        call = await self._about(dataset, "GET /datasets/{dataset_id}/health/summary", True, evaluator=evaluator)
        return await self._session.one(HealthSummary, call)

    async def dismiss_finding(self, example: ExampleRef, kind: str) -> None:
        """Leave a kind of finding out for an example, until its task or references change."""
        await self._session.content(HttpCall(f"PUT {_DISMISSAL}", {"example_id": id_of(example), "kind": kind}))

    async def reopen_finding(self, example: ExampleRef, kind: str) -> None:
        """List a dismissed finding again."""
        await self._session.content(HttpCall(f"DELETE {_DISMISSAL}", {"example_id": id_of(example), "kind": kind}))

    async def example_scores(self, example: ExampleRef, *, limit: int | None = None) -> Listing[ExampleScores]:
        """An example's scores in each run that tried it, latest first."""
        call = HttpCall("GET /examples/{example_id}/scores", {"example_id": id_of(example)})
        return await self._session.listing(ExampleScores, call, limit)
