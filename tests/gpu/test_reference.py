"""docs/gpu.md is in step with the code."""

import re

import numpy as np
from gpu_reference import PAGE, page_text
from support import define

from offramp import gpu


def test_the_tables_are_what_the_generator_writes():
    assert PAGE.read_text() == page_text(), "run tools/gpu_reference.py"


def test_every_public_name_is_there():
    assert [name for name in gpu.__all__ if not re.search(rf"[`.]{name}\b", PAGE.read_text())] == []


def test_the_first_example_runs(device):
    example = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    total = np.zeros(1, int)
    define(f"{example}\nf = add_up")(np.arange(64), total)
    assert total[0] == 63 * 32
