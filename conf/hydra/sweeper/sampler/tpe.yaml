# Optuna's TPE sampler.
{}
