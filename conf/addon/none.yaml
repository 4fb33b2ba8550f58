# No add-on.
_target_: null
