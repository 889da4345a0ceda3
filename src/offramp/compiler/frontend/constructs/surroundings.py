"""What the OpenACC constructs round a statement have settled for it."""

from collections.abc import Mapping
from typing import NamedTuple


class Surroundings(NamedTuple):
    compute: str = ""  # the enclosing compute construct; "loop" in a loop that has none
    reduced: Mapping[str, str] = {}  # the operators of enclosing reductions, which inner loops carry on
    of_gang: frozenset[str] = frozenset()  # names that each of a stated number of gangs sets for itself
    default: str = ""  # of the nearest data region that has one
