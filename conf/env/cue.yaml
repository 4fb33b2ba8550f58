# JAX. The probe of rlrun conform: answer three cues; the best return is 3.
_target_: rlrun.tasks.cue.Cue
manager: jax
kwargs:
  kind: discrete # discrete, masked, continuous or hybrid
  hidden: false # true: the cue is shown once, and must be remembered
