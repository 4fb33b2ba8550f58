"""`rlrun conform`: what every algorithm must do, checked on a tiny probe env."""
