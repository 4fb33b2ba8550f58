"""`rlrun check`: build a config's parts, trace one iteration, and say what was found."""

import jax
from rich.filesize import decimal

from rlrun.config import checks
from rlrun.config.request import Request
from rlrun.envs.jax.vector import JaxVectorEnv
from rlrun.system import runtime
from rlrun.training.preflight import Preflight


def check(request: Request) -> dict[str, str]:
    """The findings, by topic."""
    checked = Preflight()(request.config())
    setup, device = checked.setup, runtime.describe(checked.devices[0])
    checks.check_iteration(setup.agent)
    config, spaces, state = setup.config, setup.agent.spaces, checks.state_shapes(setup.agent)
    kind = "in JAX"
    if not isinstance(setup.env, JaxVectorEnv):
        kind = f"in Python ({setup.env.manager}, in_loop={str(setup.env.in_loop).lower()})"
    parameters = sum(leaf.size for leaf in jax.tree.leaves(state.learner.params))
    return {
        "env": f"{config.env.id or config.env.name}, {config.env.num_envs} envs, {kind}",
        "observations": str(spaces.obs),
        "actions": f"{spaces.action}{', with masks' * spaces.masked}",
        "algo": f"{config.algo}, preset {config.preset}, {parameters:,} parameters",
        "memory": f"{decimal(checks.size_of(state))} on {device}",
    }
