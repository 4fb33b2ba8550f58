"""The settings that only some learners can follow."""

import inspect
from typing import Any


def unsupported(learner: Any) -> dict[str, str]:
    """For a learner's class, each key that must stay off, with the reason.

    What a recipe, a preset or a warm start says of such a key is dropped. A user's own is refused.
    """
    reasons, learns_values = {}, getattr(learner, "output", "values") == "values"
    if not learns_values:
        reasons["model.dueling"] = "is for action values, which this learner does not learn"
    if not (learns_values and "replay" in getattr(learner, "reads", ("replay",))):
        reasons["model.noisy"] = "is for value learners with a replay, such as dqn and c51"
    for cls in inspect.getmro(learner):
        if "soft_td_target" in vars(cls):
            break
        if "td_target" in vars(cls) and hasattr(learner, "soft_td_target"):
            reasons["learner.munchausen"] = (
                f"would pass over the td_target of {cls.__name__}. Give that class a "
                "soft_td_target too"
            )
            break
    return reasons
