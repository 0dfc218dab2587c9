"""Types with a range, for config keys and models' settings."""

import math
from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True)
class Range:
    """The numbers that a key may take. `above` and `below` leave their own value out."""

    least: float = -math.inf
    most: float = math.inf
    above: float = -math.inf
    below: float = math.inf

    def __contains__(self, number: float) -> bool:
        return self.least <= number <= self.most and self.above < number < self.below

    def __str__(self) -> str:
        bounds = {"at least": self.least, "above": self.above, "at most": self.most, "below": self.below}
        return " and ".join(f"{words} {bound:,}" for words, bound in bounds.items() if math.isfinite(bound))


Share = Annotated[float, Range(0, 1)]
Dropout = Annotated[float, Range(0, below=1)]
Positive = Annotated[float, Range(above=0)]
NonNegative = Annotated[float, Range(0)]
Count = Annotated[int, Range(0)]
OneOrMore = Annotated[int, Range(1)]
TwoOrMore = Annotated[int, Range(2)]
Seed = Annotated[int, Range(0, 2**31 - 1)]
