# rlrun's own launcher. This file lets a config select it and set its keys.
{}
