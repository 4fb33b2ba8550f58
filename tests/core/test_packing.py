import jax
import numpy as np
import pytest

import rlrun
from rlrun.core.packing import LARGE, Layout, as_bytes_or_float32, as_float32, by_dtype

TREE = {
    "flag": np.array([True, False]),
    "bytes": np.uint8([[1, 255], [3, 4]]),
    "count": np.int32([2**24, -5]),
    "grid": np.float32(np.arange(12).reshape(2, 3, 2) / 7),
    "none": None,
}


@pytest.mark.parametrize("xp", [np, jax.numpy])
@pytest.mark.parametrize(
    ("grouping", "batch_axes", "shapes"),
    [
        (by_dtype, 0, {"bool": (2,), "uint8": (4,), "int32": (2,), "float32": (12,)}),
        (as_float32, 0, {"float32": (20,)}),
        (as_bytes_or_float32, 1, {"uint8": (2, 2), "float32": (2, 8)}),
    ],
)
def test_a_tree_comes_back_whole_from_a_few_arrays(xp, grouping, batch_axes, shapes):
    layout = Layout.of(TREE, grouping, batch_axes)
    packed = layout.pack(TREE, xp)
    assert {name: array.shape for name, array in packed.items()} == shapes
    for name, leaf in layout.unpack(packed).items():
        np.testing.assert_array_equal(leaf, TREE[name], strict=True)


def test_a_large_array_is_neither_copied_nor_reshaped():
    tree = [np.zeros((2, LARGE)), np.ones(1)]
    layout = Layout.of(tree, by_dtype)
    assert layout.to_host(layout.pack(tree, np))[0] is tree[0]


def test_layouts_of_different_classes_differ_so_that_jit_never_mistakes_one_for_the_other():
    first, second = (
        rlrun.component(type("Part", (), {"__annotations__": {"rate": float}})) for _ in range(2)
    )
    layouts = [Layout.of(cls(np.float32(1)), by_dtype) for cls in (first, first, second)]
    assert layouts[0] == layouts[1] != layouts[2]
