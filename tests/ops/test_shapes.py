"""A broadcast in a loss is a silent bug, so the wrong shapes raise."""

import numpy as np
import pytest

from rlrun.ops import losses, returns, targets

ROW, COLUMN, Q = np.ones(4), np.ones((4, 1)), np.ones((4, 2, 3))


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (losses.clipped_surrogate, (ROW, COLUMN, 0.2)),
        (losses.td_error, (COLUMN, ROW, True)),
        (losses.weighted_mean, (COLUMN, ROW)),
        (losses.categorical_loss, (Q, Q)),
        (losses.quantile_huber_loss, (Q, COLUMN, 1.0)),
        (targets.td_target, (COLUMN, ROW, ROW)),
        (targets.td_target, (ROW, ROW, np.ones(3))),
        (targets.double_q_value, (Q, Q[:, :1], Q > 0)),
        (targets.soft_q_value, (Q, Q, np.ones((2, 2), bool), 1.0)),
        (returns.n_step, (COLUMN, COLUMN, COLUMN, ROW, 0.9)),
    ],
)
def test_the_wrong_shapes_are_named(function, arguments):
    with pytest.raises(
        TypeError, match=rf"do not fit {function.__name__}: \w+ \[.*batch.*\] is \(4,"
    ):
        function(*arguments)
