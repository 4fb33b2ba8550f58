# A table with one value for each Discrete observation and choice.
_target_: rlrun.networks.table.Table
