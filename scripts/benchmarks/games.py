"""Trains by self-play with default settings, and judges a player by what is known of its game."""

import functools
import random
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import rlrun
from benchmarks.measure import RLRUN, header, row, run

RUNS = Path("runs/games")

TIC_TAC_TOE = [(n, n + 1, n + 2) for n in (0, 3, 6)] + [(n, n + 3, n + 6) for n in (0, 1, 2)]
TIC_TAC_TOE += [(0, 4, 8), (2, 4, 6)]


def lost_lines(agent: Any) -> int:
    """The lines of play, from either seat, in which it loses Pgx's tic-tac-toe."""

    def has_won(cells: frozenset[int]) -> bool:
        return any(cells.issuperset(line) for line in TIC_TAC_TOE)

    @functools.cache
    def after(own: frozenset[int], other: frozenset[int], is_own_turn: bool) -> int:
        free = set(range(9)) - own - other
        if has_won(other) or has_won(own) or not free:
            return int(has_won(other))
        if not is_own_turn:
            return sum(after(own, other | {cell}, True) for cell in free)
        own_cells, other_cells = (np.isin(range(9), list(cells)) for cells in (own, other))
        board = np.stack([own_cells, other_cells], axis=-1).reshape(3, 3, 2)
        return after(own | {int(agent.predict(board, ~own_cells & ~other_cells))}, other, False)

    return sum(after(frozenset(), frozenset(), begins) for begins in (True, False))


def exploitability(name: str, agent: Any) -> float:
    import pyspiel
    from open_spiel.python import policy
    from open_spiel.python.algorithms import exploitability

    table = policy.TabularPolicy(game := pyspiel.load_game(name))
    seen = np.array([state.information_state_tensor() for state in table.states])
    chances = agent.probabilities(seen, table.legal_actions_mask).astype(float)
    table.action_probability_array = chances / chances.sum(axis=1, keepdims=True)
    return float(exploitability.exploitability(game, table))


def minimax(obs: Any, depth: int = 4) -> int:
    """For Connect Four: any of the moves that are best by the wins and losses within four plies."""
    board = obs["observation"] if isinstance(obs, dict) else obs
    places = 7 * np.arange(7) + np.arange(6)[::-1, None]  # A column is 7 bits, from its bottom.
    own, other = (sum(1 << int(x) for x in places[board[..., n] > 0]) for n in (0, 1))
    values = {column: _value(own, other, column, depth) for column in _open(own | other)}
    return random.choice([column for column, x in values.items() if x == max(values.values())])


def _open(taken: int) -> list[int]:
    return [column for column in range(7) if not taken >> (7 * column + 5) & 1]


def _value(own: int, other: int, column: int, depth: int) -> int:
    own |= ((own | other) + (1 << 7 * column)) & (0b111111 << 7 * column) & ~other
    pairs = ((own & own >> step, step) for step in (1, 6, 7, 8))
    if any(pair & pair >> 2 * step for pair, step in pairs):
        return depth
    replies = _open(own | other) if depth > 1 else []
    return -max((_value(other, own, reply, depth - 1) for reply in replies), default=0)


def wins_against_minimax(folder: Path) -> float:
    random.seed(0)
    return rlrun.evaluate(folder, against=minimax, episodes=200).opponents["minimax"]["wins"]


def _of_agent(judge: Callable[[Any], float]) -> Callable[[Path], float]:
    return lambda folder: judge(rlrun.load(folder))


CASES: dict[str, tuple[str, str, Callable[[Path], float]]] = {
    **{
        f"tic_tac_toe_{algo}": (f"env=pgx algo={algo}", "lines lost", _of_agent(lost_lines))
        for algo in ("onppo", "dqn", "alphazero")
    },
    **{
        name: (
            f"env=openspiel env.id={name} algo=onppo",
            "exploitability",
            _of_agent(functools.partial(exploitability, name)),
        )
        for name in ("kuhn_poker", "leduc_poker")
    },
    "connect_four": (
        "env=pgx env.id=connect_four algo=alphazero train.steps=5e6",
        "wins against minimax",
        wins_against_minimax,
    ),
}


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(CASES)}.")] = None,
    seeds: int = 3,
    runs: Path = RUNS,
) -> None:
    """The runs are kept, and only the missing ones are trained."""
    print(header("command", "figure", "each seed"))
    for name in names or CASES:
        line, figure, judge = CASES[name]
        folders = [runs / f"{name}_{seed}" for seed in range(seeds)]
        for seed, folder in enumerate(folders):
            if not folder.exists():
                run([RLRUN, "train", "--quiet", *line.split(), f"seed={seed}", f"run_dir={folder}"])
        print(row(f"`{line}`", figure, ", ".join(f"{judge(x):.3g}" for x in folders)), flush=True)


if __name__ == "__main__":
    typer.run(main)
