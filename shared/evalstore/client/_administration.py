from datetime import datetime
from typing import Literal, Unpack

from evalstore.client._options import AgentFields, Ref, id_of
from evalstore.client._session import HttpCall, Listing, Methods
from evalstore.client._transfers import Progress
from evalstore.models.admin import ContentsReport, DeadLetter, Findings, Repaired, Replay
from evalstore.models.agents import Agent
from evalstore.models.projects import AuditEntry, Project
from evalstore.models.tokens import NewToken, Role, Token


class AdministrationMethods(Methods):
    async def list_agents(self, *, limit: int | None = None) -> Listing[Agent]:
        """The agents that were registered or discovered, by name."""
        return await self._session.listing(Agent, HttpCall("GET /agents"), limit)

    async def get_agent(self, name: str) -> Agent:
        """An agent's registration."""
        return await self._session.one(Agent, HttpCall("GET /agents/{name}", {"name": name}))

    async def register_agent(self, name: str, **fields: Unpack[AgentFields]) -> Agent:
        """Register an agent, or replace its registration."""
        return await self._session.one(Agent, HttpCall("PUT /agents/{name}", {**fields, "name": name}))

    async def delete_agent(self, name: str) -> None:
        """Forget an agent."""
        await self._session.content(HttpCall("DELETE /agents/{name}", {"name": name}))

    async def list_tokens(self, *, limit: int | None = None) -> Listing[Token]:
        """The tokens, oldest first, without their secrets."""
        return await self._session.listing(Token, HttpCall("GET /tokens"), limit)

    async def create_token(
        self,
        name: str,
        *,
        role: Role | Literal["solver", "runner", "reader", "editor", "admin"],
        project: str | None = None,
        expires_at: datetime | None = None,
    ) -> NewToken:
        """Create a token. Its secret is shown this once. With no project here or on the client, it holds in all."""
        fields = {"name": name, "role": role, "expires_at": expires_at and expires_at.astimezone().isoformat()}
        while True:
            call = HttpCall("POST /tokens", fields | ({"project": project} if project else {}))
            token = await self._session.one(NewToken, call)
            if token.token:
                return token
            # The reply that held the secret was lost, and a repeat has none. Nobody can ever use this token.
            await self.delete_token(token)

    async def delete_token(self, token: Ref) -> None:
        """Revoke a token."""
        await self._session.content(HttpCall("DELETE /tokens/{token_id}", {"token_id": id_of(token)}))

    async def list_projects(self, *, limit: int | None = None) -> Listing[Project]:
        """The projects in which the token has a role, by name."""
        return await self._session.listing(Project, HttpCall("GET /projects"), limit)

    async def create_project(self, name: str, *, artifact_bytes_limit: int | None = None) -> Project:
        """Create a project, with a quota for its files if one is given."""
        fields = {"name": name, "artifact_bytes_limit": artifact_bytes_limit}
        return await self._session.one(Project, HttpCall("POST /projects", fields))

    async def set_project_quota(self, name: str, artifact_bytes_limit: int | None) -> Project:
        """Limit the bytes of a project's files. None removes the limit."""
        fields = {"name": name, "artifact_bytes_limit": artifact_bytes_limit}
        return await self._session.one(Project, HttpCall("PUT /projects/{name}", fields))

    async def delete_project(self, name: str) -> None:
        """Delete a project that has no datasets, agents or tokens."""
        await self._session.content(HttpCall("DELETE /projects/{name}", {"name": name}, is_slow=True))

    async def list_audit(
        self,
        *,
        action: str | None = None,
        caller: str | None = None,
        dataset: Ref | None = None,
        limit: int | None = None,
    ) -> Listing[AuditEntry]:
        """Who wrote, exported, purged, signed in or changed access, latest first. `dataset` is an id."""
        fields = {"action": action, "caller": caller, "dataset_id": None if dataset is None else id_of(dataset)}
        return await self._session.listing(AuditEntry, HttpCall("GET /audit", fields), limit)

    async def list_dead_letters(self, *, limit: int | None = None) -> Listing[DeadLetter]:
        """The queue commands that kept failing, oldest first."""
        return await self._session.listing(DeadLetter, HttpCall("GET /dead-letters"), limit)

    async def replay_dead_letter(self, dead_letter: Ref) -> Replay:
        """Try a command again, as its sender."""
        call = HttpCall(
            "POST /dead-letters/{dead_letter_id}/replay", {"dead_letter_id": id_of(dead_letter)}, is_slow=True
        )
        return await self._session.one(Replay, call)

    async def delete_dead_letter(self, dead_letter: Ref) -> None:
        """Give up on a command."""
        fields = {"dead_letter_id": id_of(dead_letter)}
        await self._session.content(HttpCall("DELETE /dead-letters/{dead_letter_id}", fields))

    async def diagnose(self, *, verify_contents: bool = False, progress: Progress | None = None) -> Findings:
        """Check the server's connections, and compare its bucket with its files and quotas.

        With `verify_contents` the server also reads every file, and compares it with its hash. `progress` counts them.
        """
        findings = await self._session.one(Findings, HttpCall("GET /doctor", is_slow=True))
        if verify_contents and findings.storage:
            contents = await self._verify_contents(findings.storage.files, progress)
            return findings.model_copy(update={"contents": contents})
        return findings

    async def _verify_contents(self, total: int, progress: Progress | None) -> ContentsReport:
        files, size, faulty, after = 0, 0, [], None
        while True:
            call = HttpCall("GET /doctor/contents", {"after": after}, is_slow=True)
            part = await self._session.one(ContentsReport, call)
            files, size, after = files + part.files, size + part.bytes, part.next
            faulty += part.faulty
            if progress:
                progress(files, total)
            if after is None:
                return ContentsReport(files=files, bytes=size, faulty=faulty)

    async def repair(self, *, delete_unreferenced: bool = False, recount_quotas: bool = False) -> Repaired:
        """Delete for good the objects that nothing refers to, or recount the quotas that are wrong."""
        fields = {"delete_unreferenced": delete_unreferenced, "recount_quotas": recount_quotas}
        return await self._session.one(Repaired, HttpCall("POST /doctor/repair", fields, is_slow=True))
