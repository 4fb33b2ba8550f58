# The policy gradient with a critic and GAE.
defaults: [parts/policy, _self_]
_target_: rlrun.learners.ppo.PPOLearner
normalize_advantage: false
gae_lambda: 1.0 # GAE's λ
value_coef: 0.5 # the weight of the critic's squared error
normalize_value: true # learn values in units of their targets' running standard deviation
window: 1 # with a replay: the steps of one sample, along which GAE runs
critic_lr: null # the critic's learning rate; null: lr
