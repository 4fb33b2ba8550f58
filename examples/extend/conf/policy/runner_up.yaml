# Explores among the two best choices.
_target_: runner_up.RunnerUp
