"""The loggers of `log.to`, which send a run to an experiment tracker."""
