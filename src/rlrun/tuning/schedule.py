"""Spending the budget: a search, and then its finalists and the defaults on fresh seeds."""

import statistics

from rlrun.tuning.record import DEFAULTS, Candidate, Trial, Tuning
from rlrun.tuning.space import Space

SEARCH_SHARE = 0.62
"""Of the budget. No trial of the search is started that would end later."""

LAST_END, DEADLINE = 1.03, 1.06
"""Shares of the budget: by the first a trial should end, and at the second it is cut."""

PRUNE_AFTER = 3
"""The trials that must have come halfway before another is compared with them."""


def next_trial(tuning: Tuning, space: Space) -> Trial | None:
    """None if there is nothing to start just now."""
    if not tuning.recipes[0].steps:
        return None
    if not tuning.trials:
        return Trial(DEFAULTS)
    finished = [trial for trial in tuning.trials if trial.status == "finished"]

    def end_of(candidate: Candidate | None) -> float:
        own = [trial for trial in finished if trial.candidate == candidate] or finished
        # A candidate's later runs find their program compiled.
        seconds = min([trial.seconds for trial in own], default=0)
        return (tuning.spent_s + seconds) / tuning.budget_s

    if end_of(None) < SEARCH_SHARE and (candidate := space.next_candidate()):
        return Trial(candidate)
    fitting = [each for each in tuning.finalists() if end_of(each) < LAST_END]
    if not (finished and fitting):
        return None
    candidate = min(fitting, key=lambda each: len(tuning.repeats(each)))
    return Trial(candidate, len(tuning.repeats(candidate)) + 1)


def is_lagging(tuning: Tuning, trial: Trial) -> bool:
    """Whether a trial of the search is below the median of the others, halfway through."""
    others = [t.halfway for t in tuning.search if t is not trial and t.halfway is not None]
    is_open = trial.halfway is not None and not trial.repeat and trial.candidate.params
    if not is_open or len(others) < PRUNE_AFTER:
        return False
    assert trial.halfway is not None
    return trial.halfway < statistics.median(others)


def is_overdue(tuning: Tuning) -> bool:
    """Never before there is a run to hand over."""
    return tuning.spent_s > DEADLINE * tuning.budget_s and bool(tuning.leaders())
