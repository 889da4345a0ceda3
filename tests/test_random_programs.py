import pytest
from random_programs import check_seed


@pytest.mark.parametrize("seed", range(40))
def test_a_random_program_matches_plain_python(seed, device):
    check_seed(seed, [device])
