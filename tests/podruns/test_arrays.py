import pytest
from hypothesis import given
from hypothesis import strategies as st

from podwire.podruns import arrays
from tests.podruns import written


def stage(**array):
    return written.run(written.stage(array=array or None)).spec.stages[0]


def test_a_stage_that_is_no_array_has_the_one_index_0():
    plain = stage()
    assert list(arrays.indexes(plain)) == [0]
    assert (arrays.parallelism(plain), arrays.min_successes(plain)) == (1, 1)


def test_listed_indexes_keep_their_numbers():
    sparse = stage(indexes=[90, 3, 7])
    assert (arrays.indexes(sparse), arrays.min_successes(sparse)) == ([3, 7, 90], 3)


@pytest.mark.parametrize(
    ("size", "asked", "effective"), [(10, 0, 10), (10, 4, 4), (10, 50, 10), (100_000, 0, 5000)]
)
def test_parallelism_is_at_most_the_size(size, asked, effective):
    assert arrays.parallelism(stage(size=size, parallelism=asked)) == effective


@pytest.mark.parametrize(
    ("ratio", "size", "needed"),
    [(0.8, 5, 4), (0.1, 10, 1), (0.07, 100, 7), (0.5, 3, 2), (0, 9, 0), (1, 9, 9), (1e-9, 9, 1)],
)
def test_a_ratio_is_rounded_up_exactly(ratio, size, needed):
    assert arrays.min_successes(stage(size=size, minSuccessRatio=ratio)) == needed


def test_no_success_may_be_enough():
    assert arrays.min_successes(stage(size=5, minSuccesses=0)) == 0


def test_neighbouring_indexes_are_written_as_a_range():
    assert arrays.format_ranges([7, 2, 0, 1, 3, 3, 9, 10]) == "0-3,7,9-10"


@given(st.sets(st.integers(0, 60)))
def test_ranges_read_back_as_they_were_written(numbers):
    assert arrays.parse_ranges(arrays.format_ranges(numbers)) == numbers
