# Python. An Atari game, named by env.id; four 84x84 frames, and sticky actions.
id: ALE/Breakout-v5
extra: atari
kwargs:
  frameskip: 1 # the preprocessing skips frames
  repeat_action_probability: 0.25
wrappers:
  - rlrun.envs.python.atari:ReseedWithoutReload # a seeded reset would load the ROM again
  - AtariPreprocessing # a lost life does not end the episode, so a return is a whole game's score
  - { _target_: FrameStackObservation, stack_size: 4 }
clip_reward: 1 # for the learner only
