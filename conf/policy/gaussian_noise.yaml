# A deterministic action plus Gaussian noise.
_target_: rlrun.policies.gaussian_noise.GaussianNoise
std: 0.1 # the spread of the noise, in half ranges of the action
