"""How far a figure moved between two sets of records, from 0 to 1 and net of sampling noise.

Records come in groups that are alike, so a set holds less evidence than its size suggests. Two sets that share
their records, as one day's and the next day's do, differ by chance far less than two separate samples.
"""

import math
from typing import NamedTuple

# Some twenty measures are tested at once, on figures with heavy tails.
STANDARD_ERRORS = 3
# Even the same records change a little from day to day, which on small data is a large share.
_LEAST_TURNOVER = 0.1
# A matcher that welds everything into one group must not pass as a sample too small to judge.
_MOST_ADDED_CLUSTERING = 4


class Sample(NamedTuple):
    value: float
    size: float  # the number of records, links or groups that it was measured on
    design_effect: float = 1  # how many of them are worth one independent draw


def share_gap(then: Sample, now: Sample, turnover: float) -> float:
    """The difference of two shares. `turnover` is the share of the two sets' records that are not in both."""
    mean = (then.value + now.value) / 2
    return _net(now.value - then.value, mean * (1 - mean) * _variance(then, now, turnover))


def ratio_gap(then: Sample, now: Sample, turnover: float) -> float:
    """The share by which the lower of two counts or rates falls short of the higher. Samples are sized in events."""
    if not (then.value and now.value):
        events = then if then.value else now
        return _net(1, _variance(events, events, turnover) / 2) if events.value else 0.0
    return 1 - math.exp(-_net(math.log(now.value / then.value), _variance(then, now, turnover)))


def angle_gap(then: Sample, now: Sample, turnover: float) -> float:
    """For shares that matter also when small: 14% to none is 0.37, and 4% to 6% is 0.05."""
    # Anscombe's form of the arcsine transform, under which a share's variance depends only on the sample's size.
    before, after = (math.asin(math.sqrt((own.value * own.size + 3 / 8) / (own.size + 3 / 4))) for own in (then, now))
    return math.sin(_net(after - before, _variance(then, now, turnover) / 4))


def net_share(part: float, variance: float, whole: float) -> float:
    return _net(part, variance) / whole if whole else 0.0


def _variance(then: Sample, now: Sample, turnover: float) -> float:
    """Of the difference of two means, where one independent draw has a variance of 1."""
    effect_now = min(max(now.design_effect, then.design_effect), _MOST_ADDED_CLUSTERING * then.design_effect)
    counts = max(then.size, 1), max(now.size, 1)
    clustered = then.design_effect / counts[0] + effect_now / counts[1]
    return max(turnover * clustered, _LEAST_TURNOVER * (1 / counts[0] + 1 / counts[1]))


def _net(change: float, variance: float) -> float:
    """Noise is taken off in squares, as variances add. A change well beyond it keeps nearly its full size."""
    return math.sqrt(max(change**2 - STANDARD_ERRORS**2 * variance, 0))
