# @package _global_
# A corridor of 50 steps with one reward at its end, which a random walk of 100 does not reach.
defaults: [plain/ppo, _self_]
env:
  kwargs:
    layout:
      - S...........
      - WWWWWWWWWWW.
      - ............
      - .WWWWWWWWWWW
      - ............
      - WWWWWWWWWWW.
      - G...........
model:
  activation: relu
train:
  steps: 300_000
  rollout: 32
learner:
  lr: 1e-3
  gamma: 0.97
  entropy_coef: 0.02
addon:
  lr: 3e-3
  updates: 4 # with too few, every state stays novel and the bonus does not guide exploration
