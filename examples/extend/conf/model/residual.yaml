# A residual MLP.
_target_: residual.Residual
