"""One file per algorithm, under its name. `optimizer`, `off_policy`, `minibatches` and
`twin_critics` hold what several of them share."""
