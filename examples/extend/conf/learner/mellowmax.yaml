# Q-learning towards the mellowmax of the next values.
defaults: [q, _self_]
_target_: mellowmax.Mellowmax
double: false
omega: 10.0
