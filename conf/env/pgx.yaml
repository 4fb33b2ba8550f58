# JAX. Any game of Pgx, named by env.id, for self-play.
_target_: rlrun.tasks.pgx.PgxGame
id: tic_tac_toe
manager: jax
extra: pgx
