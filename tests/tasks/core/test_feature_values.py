import pickle

import numpy as np

from thyroflow.tasks.core.feature_values import FeatureValues, matrix, names_in


def test_packed_values_read_as_their_dictionaries_do():
    plain = [{"b": 0.1, "größe": np.float32(2)}, {}, {"a": 3, "b": -1e300}, {"b": 5.0, "größe": 6}]
    packed = [pickle.loads(pickle.dumps(FeatureValues.of(row))) for row in plain]
    assert packed == plain
    assert packed[0].positions is packed[3].positions
    assert names_in(packed) == names_in(plain) == ("b", "größe", "a")
    expected = [[np.nan, 0.1], [np.nan, np.nan], [3, -1e300], [np.nan, 5], [np.nan, 7]]
    for rows in (plain, packed):
        np.testing.assert_array_equal(matrix([*rows, {"a": None, "b": 7}], "ab"), expected)
    assert matrix(packed, []).shape == (4, 0)
