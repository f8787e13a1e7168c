"""How far a figure moved between two sets of records, from 0 to 1, after discounting sampling noise.

The records of a group are alike, so a set holds less evidence than its size suggests. Two sets with mostly the same
records, such as one day's and the next day's, differ by chance far less than two independent samples do.
"""

import math
from typing import NamedTuple

# The margin for noise is wide because some twenty measures are tested at once, on figures with heavy tails.
STANDARD_ERRORS = 3
# Assume at least this turnover: even the same records change a little from day to day, which shows on small data.
_LEAST_TURNOVER = 0.1
# Today's design effect is capped at this multiple of the earlier one. Otherwise a matcher that merged everything into
# one group would look like a sample too small to judge.
_MOST_ADDED_CLUSTERING = 4


class Sample(NamedTuple):
    """A measured figure, with what is needed to estimate its sampling noise."""

    value: float
    size: float  # the number of records, links or groups that it was measured on
    design_effect: float = 1  # how many of them are worth one independent draw


def share_gap(then: Sample, now: Sample, turnover: float) -> float:
    """Return the difference of two shares. `turnover` is the share of the two sets' records that are not in both."""
    mean = (then.value + now.value) / 2
    return _net(now.value - then.value, mean * (1 - mean) * _variance(then, now, turnover))


def ratio_gap(then: Sample, now: Sample, turnover: float) -> float:
    """Return 1 - lower / higher for two counts or rates. Each sample's size is its number of events, such as links."""
    if not (then.value and now.value):
        events = then if then.value else now
        return _net(1, _variance(events, events, turnover) / 2) if events.value else 0.0
    return 1 - math.exp(-_net(math.log(now.value / then.value), _variance(then, now, turnover)))


def angle_gap(then: Sample, now: Sample, turnover: float) -> float:
    """Return the difference of two shares on the arcsine scale, which gives more weight to changes near 0 or 1.

    From 14% to none is 0.37, and from 4% to 6% is 0.05.
    """
    # Anscombe's form of the arcsine transform, under which a share's variance depends only on the sample's size.
    before, after = (math.asin(math.sqrt((own.value * own.size + 3 / 8) / (own.size + 3 / 4))) for own in (then, now))
    return math.sin(_net(after - before, _variance(then, now, turnover) / 4))


def net_share(part: float, variance: float, whole: float) -> float:
    return _net(part, variance) / whole if whole else 0.0


def _variance(then: Sample, now: Sample, turnover: float) -> float:
    """Return the variance of the difference of two means, if one independent draw has a variance of 1."""
    effect_now = min(max(now.design_effect, then.design_effect), _MOST_ADDED_CLUSTERING * then.design_effect)
    counts = max(then.size, 1), max(now.size, 1)
    clustered = then.design_effect / counts[0] + effect_now / counts[1]
    return max(turnover * clustered, _LEAST_TURNOVER * (1 / counts[0] + 1 / counts[1]))


def _net(change: float, variance: float) -> float:
    """Subtract the noise from a change, in squares as variances add. A large change keeps nearly its full size."""
    return math.sqrt(max(change**2 - STANDARD_ERRORS**2 * variance, 0))
