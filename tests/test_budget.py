import pytest

from lonas import LonasError
from lonas.budget import Budget, Cost, format_count, parse_count


@pytest.mark.parametrize("text", ["2M", "2m", " 2 M ", "2000k", "2e6", "0.002G", "2_000_000", "2,000,000"])
def test_counts_read_as_people_type_them(text):
    assert parse_count(text) == 2_000_000


@pytest.mark.parametrize("text", ["", "M", "-2M", "1,5M", "1.5", "2MB", "nan", "inf", "1e999"])
def test_anything_else_is_refused(text):
    with pytest.raises(LonasError, match="not a whole count"):
        parse_count(text)


def test_limits_are_inclusive_to_the_unit():
    budget = Budget(10**6, 2 * 10**6, 10**9)
    assert budget.allows(Cost(10**6, 10**9)) and budget.allows(Cost(2 * 10**6, 1))
    assert not any(map(budget.allows, [Cost(10**6 - 1, 1), Cost(2 * 10**6 + 1, 1), Cost(10**6, 10**9 + 1)]))


def test_format_count():
    assert [format_count(each) for each in (999, 137_802, 999_999, 15 * 10**9)] == [
        "999",
        "138k",
        "1M",
        "15G",
    ]
