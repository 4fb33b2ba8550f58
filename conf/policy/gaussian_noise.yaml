# A deterministic action plus Gaussian noise.
_target_: rlrun.policies.gaussian_noise.GaussianNoise
std: 0.1 # the standard deviation of the noise, for actions scaled to [-1, 1]
