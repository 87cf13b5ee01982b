"""What the orchestrator is told of the target agent."""

from dataclasses import dataclass

from a2a.types import AgentCard

from evalstore.models.agents import Skill
from evalstore.models.base import is_blank
from evalstore_runtime.messages.generations import Brief
from evalstore_worker.agents.errors import AgentError, Unreachable
from evalstore_worker.agents.switchboard import Switchboard
from evalstore_worker.waiting import in_seconds

_NEEDED_CARD_SECONDS = 10
_OPTIONAL_CARD_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Target:
    """Has no field for the agent's url or key, so that neither can reach the orchestrator."""

    name: str
    description: str | None
    instructions: str | None
    skills: list[Skill]


async def describe_target(agents: Switchboard, brief: Brief, deadline: float) -> Target | None:
    """The registration, with its gaps filled from the agent's card."""
    if (agent := brief.target) is None:
        return None
    card = AgentCard()
    if agent.protocol == "a2a" and not (agent.description and agent.skills):
        needed = not (agent.description or agent.instructions or agent.skills or brief.focus)
        seconds = _NEEDED_CARD_SECONDS if needed else _OPTIONAL_CARD_SECONDS
        try:
            card = await agents.card(agent, min(deadline, in_seconds(seconds)), retry=needed)
        except AgentError as error:
            if needed:
                way_out = (
                    "Its card is all that describes it: make it reachable, register it with a "
                    "description or skills, or give a focus."
                )
                raise Unreachable(agent, error.cause, way_out, final=True) from None
    description = agent.description or card.description or None
    return Target(agent.name, description, agent.instructions, agent.skills or _skills_of(card))


def _skills_of(card: AgentCard) -> list[Skill]:
    return [
        Skill(name=name, description=skill.description, tags=list(skill.tags), examples=list(skill.examples))
        for skill in card.skills
        if not is_blank(name := skill.name or skill.id)
    ]
