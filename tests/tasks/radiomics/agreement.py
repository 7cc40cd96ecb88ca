import math


def disagreements(found, expected):
    """Beyond 1e-6 relative and 1e-9 absolute."""
    assert list(found) == list(expected)
    return {
        name: (value, expected[name])
        for name, value in found.items()
        if not math.isclose(value, expected[name], rel_tol=1e-6, abs_tol=1e-9)
    }
