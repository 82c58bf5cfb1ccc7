"""A time is printed with the digits that it has."""

import pytest

from instrumenter.reports.units import duration

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    "ns, error_ns, text",
    [
        (168_734_000, 0, "169 ms"),
        (168_734_000, 2_000_000, "169 ms"),
        (168_734_000, 6_000_000, "170 ms"),
        (20_251_000, 10_000, "20.3 ms"),
        (8_790_000, 20_000, "8.79 ms"),
        (8_790_000, 100_000, "8.8 ms"),
        (8_790_000, 1_300_000, "9 ms"),
        (1_234_000_000, 40_000_000, "1.2 s"),
        (999_000, 40_000, "1.0 ms"),
        (0, 210_000, "<500 us"),
        (300_000, 210_000, "<800 us"),
        (0, 0, "0"),
        (None, 5, "-"),
    ],
)
def test_digits(ns, error_ns, text):
    assert duration(ns, error_ns) == text
