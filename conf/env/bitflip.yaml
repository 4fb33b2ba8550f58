# JAX. Flip bits until they match a goal; a sparse reward.
_target_: rlrun.tasks.bitflip.BitFlip
manager: jax
kwargs:
  bits: 6
