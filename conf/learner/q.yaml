# Q-learning with a target network; double and n-step are options.
_target_: rlrun.learners.q.QLearner
lr: 1e-3 # 0 freezes the model
lr_decay_steps: null # over which lr falls linearly to its floor; null: no decay
lr_floor: 0.0 # as a share of lr
adam_eps: 1e-8
max_grad_norm: null
gamma: 0.99
n_step: 1
double: true
td_error: joint # joint: one for the mean of the heads; per_head: one for each dimension
huber_delta: null # where a Huber loss turns linear; null: a squared loss
target_every: 500 # steps between moves of the target network
tau: 1.0 # how far each move goes
