import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from shapeseg.tensors import to_array, to_tensor
from shapeseg.volume import Volume


@given(seed=st.integers(0, 10_000))
def test_turning_upright_and_cropping_leave_each_voxel_where_it_was(seed):
    ijk_to_ras = np.eye(4)
    ijk_to_ras[:3] = np.c_[Rotation.random(random_state=seed).as_matrix() * [0.7, -1, 3], [10, 20, 30]]
    volume = Volume(np.arange(4 * 5 * 6).reshape(4, 5, 6), ijk_to_ras)
    moved = volume.upright().crop(np.s_[1:, :3, 2:])
    assert (moved.ijk_to_ras.diagonal() > 0).all()
    points_ras = moved.to_ras(np.argwhere(moved.voxels >= 0)[:, ::-1])
    kji = volume.to_ijk(points_ras).round().astype(int).T[::-1]
    np.testing.assert_array_equal(volume.voxels[tuple(kji)], moved.voxels.ravel())


@given(shape=st.lists(st.integers(1, 3), min_size=1, max_size=3))
def test_flipped_and_read_only_arrays_reach_torch_and_come_back(shape):
    array = np.flip(np.arange(np.prod(shape), dtype=np.float32).reshape(shape))
    np.testing.assert_array_equal(to_array(to_tensor(array)), array)
    array.flags.writeable = False
    np.testing.assert_array_equal(to_array(to_tensor(array)), array)
