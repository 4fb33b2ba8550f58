# JAX. The two-step game of the QMIX paper; the best return is 8. A team.
_target_: rlrun.tasks.two_step.TwoStep
manager: jax
