# Python. Hop on one leg; 3 continuous actions.
id: Hopper-v5
extra: mujoco
