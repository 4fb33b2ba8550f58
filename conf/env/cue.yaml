# JAX. The probe of rlrun conform: answer three cues; the best return is 3.
_target_: rlrun.envs.tasks.cue.Cue
manager: jax
kwargs:
  kind: discrete # discrete, masked or continuous
