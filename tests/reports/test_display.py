import pytest

from canter.runs.limits import verdict
from canter.system.display import readable


@pytest.mark.parametrize(
    ("x", "digits", "shown"),
    [
        (12617.4, 4, "12617"),
        (-9999.7, 4, "-10000"),
        (1243.2, 3, "1243"),
        (-144.26, 4, "-144.3"),
        (2.5e-7, 4, "2.5e-07"),
        (3e38, 4, "3e+38"),
        (float("nan"), 4, "nan"),
    ],
)
def test_an_amount_has_no_exponent_unless_it_is_tiny_or_vast(x, digits, shown):
    assert readable(x, digits) == shown


def test_a_cost_and_its_limit_are_written_alike():
    assert verdict(2_612_345.6, 2.5e6).endswith("costs 2612346, and the limit is 2500000")
