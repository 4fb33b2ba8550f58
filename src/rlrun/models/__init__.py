"""Networks: a torso chosen by the config under a head chosen by the learner."""
