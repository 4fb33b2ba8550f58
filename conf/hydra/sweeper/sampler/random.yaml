# Optuna's random sampler.
{}
