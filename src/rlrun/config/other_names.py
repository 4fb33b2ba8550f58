"""What Stable-Baselines3, CleanRL, RLlib and DI-engine call rlrun's keys."""

from collections.abc import Container

OTHER_NAMES = {
    "learner.lr": "learning_rate actor_lr policy_lr pi_lr step_size",
    "learner.critic_lr": "q_lr vf_lr critic_learning_rate",
    "learner.gamma": "discount discount_factor",
    "learner.gae_lambda": "lambda lambda_ lam gae",
    "learner.clip": "clip_range clip_coef clip_param clip_eps clip_ratio eps_clip",
    "learner.entropy_coef": "ent_coef entropy_coeff entropy_weight",
    "learner.initial_alpha": "ent_coef temperature",
    "learner.tune_alpha": "autotune auto_alpha",
    "learner.value_coef": "vf_coef vf_loss_coeff value_weight",
    "learner.epochs": "n_epochs num_epochs update_epochs num_sgd_iter epoch_per_collect",
    "learner.minibatches": "num_minibatches n_minibatches minibatch_size",
    "learner.normalize_advantage": "norm_adv adv_norm",
    "learner.max_grad_norm": "grad_clip clip_grad_norm gradient_clipping",
    "learner.lr_decay_steps": "anneal_lr lr_schedule",
    "learner.n_step": "nstep",
    "learner.double": "double_q double_dqn",
    "learner.tau": "polyak target_theta",
    "learner.target_every": "target_update_interval target_network_frequency target_update_freq "
    "target_network_update_freq",
    "learner.policy_delay": "policy_frequency",
    "learner.target_noise": "target_policy_noise policy_noise",
    "learner.atoms": "n_atoms num_atoms n_quantiles",
    "policy.eps_start": "exploration_initial_eps start_e epsilon_start",
    "policy.eps_end": "exploration_final_eps end_e epsilon_end epsilon",
    "policy.eps_decay_steps": "exploration_fraction epsilon_decay",
    "buffer.capacity": "buffer_size replay_buffer_size memory_size size",
    "model.hidden": "net_arch hidden_sizes hidden_size hidden_dims fcnet_hiddens layers",
    "model.activation": "activation_fn",
    "env.id": "env_id env_name",
    "env.num_envs": "n_envs collector_env_num",
    "env.normalize_obs": "norm_obs",
    "env.normalize_reward": "norm_reward",
    "train.steps": "total_timesteps total_steps timesteps n_timesteps max_env_step",
    "train.rollout": "n_steps num_steps train_freq train_frequency rollout_length",
    "train.updates": "gradient_steps update_per_collect",
    "train.warmup": "learning_starts start_steps random_collect_size",
    "eval.every": "eval_freq eval_interval evaluation_interval",
    "eval.episodes": "n_eval_episodes eval_episodes",
    "checkpoint.every": "save_freq checkpoint_freq",
}


def our_name(key: str, valid: Container[str]) -> str | None:
    """The valid key that another library's name stands for, in whichever section it was given."""
    name = key.rpartition(".")[2]
    ours = (our for our, theirs in OTHER_NAMES.items() if name in theirs.split())
    return next((our for our in ours if our in valid), None)
