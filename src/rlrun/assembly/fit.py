"""Whether a learner takes an env's actions and agents, and which would."""

from typing import Any

from rlrun.config import catalog
from rlrun.config.groups import compose_groups
from rlrun.config.validate import part_class
from rlrun.core.errors import UsageError
from rlrun.protocols import ForTeams, Learner
from rlrun.spaces.signature import Spaces


def require_fit(algo: str, learner: Learner, spaces: Spaces) -> None:
    learns_values = learner.output == "values" and spaces.discrete
    if spaces.agents and not is_for_teams(learner):
        raise UsageError(
            f"algo={algo} trains one agent, and this env has a team of {len(spaces.agents)}. "
            f"Use algo={'idqn, vdn or qmix' if learns_values else 'ippo or mappo'}."
        )
    if is_for_teams(learner) and not spaces.agents:
        raise UsageError(
            f"algo={algo} trains a team, and this env has one agent. "
            f"Use algo={'dqn' if learns_values else 'onppo'}."
        )
    if spaces.action_kind not in learner.actions:
        bins = "discrete" in learner.actions and bool(spaces.box and spaces.box.bounded)
        ways = ["set env.action_bins=5 to choose among levels"] * bins
        ways.append(f"use algo={', '.join(_algos_for(spaces))}")
        raise UsageError(
            f"algo={algo} needs {' or '.join(learner.actions)} actions, but the env's are "
            f"{spaces.action}. What would work: {', or '.join(ways)}."
        )


def is_for_teams(learner: Any) -> bool:
    return isinstance(learner, ForTeams) and learner.for_teams


def _algos_for(spaces: Spaces) -> list[str]:
    def fits(name: str) -> bool:
        learner: Any = part_class("learner", compose_groups({"algo": name}, ()).values["learner"])
        fits_agents = is_for_teams(learner) == bool(spaces.agents)
        return fits_agents and spaces.action_kind in learner.actions

    return list(filter(fits, catalog.options("algo")))
