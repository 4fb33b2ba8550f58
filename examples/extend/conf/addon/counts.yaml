# A bonus for rarely seen observations.
_target_: count_bonus.CountBonus
