# Python. Run on two legs; 6 continuous actions.
id: HalfCheetah-v5
extra: mujoco
