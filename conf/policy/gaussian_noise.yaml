# A deterministic action plus Gaussian noise.
_target_: rlrun.policies.gaussian_noise.GaussianNoise
