"""A table's rows, sorted into episodes."""

import re
import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.data.columns import Table


def sort_into_episodes(
    table: Table, for_cloning: bool
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Put each episode's rows together and in order. Returns which terminate and which end."""
    roles, episode = table.roles, np.zeros(len(table.rows), int)
    terminated, has_ended = _ends(table, for_cloning)
    if roles["episode"]:
        episode = _episodes(table, has_ended)
        table.keep(order := np.lexsort([table.single("step"), episode]))
        episode, terminated, has_ended = episode[order], terminated[order], has_ended[order]
    is_last = np.append(np.diff(episode) != 0, True)
    if roles["episode"]:
        goes_on = np.roll(has_ended & ~is_last, 1)
        table.refuse_where(goes_on, roles["episode"][0], "goes on after its episode has ended")
    is_last |= has_ended
    if roles["step"]:
        jumps = np.append(np.diff(table.single("step")) != 1, False) & ~is_last
        if not roles["next_obs"]:
            reason = "does not follow the step before it"
            table.refuse_where(np.roll(jumps, 1), roles["step"][0], reason)
    return terminated, is_last


def _ends(table: Table, for_cloning: bool) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which rows terminate their episode, and which end it in any way."""
    roles = table.roles
    terminated, truncated, done = map(table.flags, ("terminated", "truncated", "done"))
    if not (for_cloning or roles["terminated"] or "terminated" in table.given):
        if not roles["done"]:
            table.require("terminated", ", or set that to [] if episodes only run out of time")
        if not roles["truncated"]:
            name = roles["done"][0]
            raise table.error(
                "it does not say whether an episode terminated or ran out of time. Set "
                f"expert.columns.terminated={name}, or else expert.columns.truncated={name} "
                "expert.columns.terminated=[]",
                name,
            )
        terminated = done & ~truncated
    return terminated, terminated | truncated | done


def _episodes(table: Table, has_ended: NDArray[np.bool_]) -> NDArray[Any]:
    """`[row]`: the episodes, numbered as they first appear. An id is text: 1.1 is not 1.10."""
    ids = table.columns[name := table.roles["episode"][0]]
    table.refuse_where(ids.is_null().to_numpy(), name, "")
    encoded, numbers = ids.combine_chunks().dictionary_encode(), dict[str, int]()
    texts = (unicodedata.normalize("NFC", str(id).strip()) for id in encoded.dictionary.to_pylist())
    renumbered = np.array([numbers.setdefault(text, len(numbers)) for text in texts])
    episode: NDArray[Any] = renumbered[encoded.indices.to_numpy()]
    alike = defaultdict(list)
    for text, number in numbers.items():
        alike[_loosely(text)].append(number)
    if len(alike) < len(numbers):
        rows = np.split(np.argsort(episode, kind="stable"), np.cumsum(np.bincount(episode)))
        place = table.single("step") if table.roles["step"] else np.arange(len(episode))
        for group in alike.values():
            if len(group) > 1:
                _refuse_respelling(table, [rows[number] for number in group], place, has_ended)
    if not table.roles["step"]:  # With steps, the gap shows.
        reason = "is alone in the middle of another episode"
        table.refuse_where(_strays(episode, has_ended), name, reason)
    return episode


def _strays(episode: NDArray[Any], has_ended: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Episodes of one unfinished row that split another, in a table with no other interleaving."""
    is_stray = (np.bincount(episode)[episode] == 1) & ~has_ended
    is_stray[1:-1] &= episode[:-2] == episode[2:]
    is_stray[[0, -1]] = False
    return np.asarray(is_stray & (np.diff(episode[~is_stray]) >= 0).all())


def _loosely(text: str) -> str:
    """The same for ids that a slip of the hand or of a spreadsheet would confuse."""
    text = unicodedata.normalize("NFKC", text).casefold()
    if re.fullmatch(r"\d{1,15}([.,]\d*)?", text):
        return str(float(text.replace(",", ".")))
    return re.sub(r"[\W_]", "", text)


def _refuse_respelling(
    table: Table, spellings: list[NDArray[Any]], place: NDArray[Any], has_ended: NDArray[np.bool_]
) -> None:
    """Ids that look alike are different episodes, unless one carries on where another stops."""
    rows, sizes = np.concatenate(spellings), np.array([len(each) for each in spellings])
    order = np.argsort(place[rows], kind="stable")
    rows, spelling = rows[order], np.repeat(np.arange(len(sizes)), sizes)[order]
    gaps, changes = np.diff(place[rows]), np.diff(spelling) != 0
    carries_on = changes & (gaps == 1) & ~has_ended[rows[:-1]]
    if table.roles["step"]:
        is_one_episode = gaps.all()
    else:  # Here, one episode may simply follow another.
        is_one_episode = sizes.min() == 1 or changes.sum() >= len(sizes)
    if is_one_episode and carries_on.any():
        first, name = int(carries_on.argmax()), table.roles["episode"][0]
        odd, usual = rows[sorted((first + 1, first), key=lambda index: sizes[spelling[index]])]
        raise table.error(
            f"{table.cell(name, odd)!r} is among the steps of {table.cell(name, usual)!r}. "
            "Spell an episode's name in one way",
            name,
            odd,
        )
