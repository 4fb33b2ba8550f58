# JAX. A grid with pits and a goal; 4 actions.
_target_: rlrun.tasks.maze.Maze
manager: jax
kwargs:
  layout: # S start, G goal, P pit, W wall
    - S...
    - ..P.
    - .PG.
    - ....
