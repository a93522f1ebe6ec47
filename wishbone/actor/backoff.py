"""How long to wait before trying again."""

import random

_FIRST_DELAY = 0.1
_LONGEST_DELAY = 30
# The most that the other side may ask for.
_LONGEST_REQUESTED = 3600


def delay_before(retry: int, requested: float = 0) -> float:
    """Double from one retry to the next, with jitter so that many senders do not return at once."""
    delay = min(_FIRST_DELAY * 2.0 ** min(retry - 1, 20), _LONGEST_DELAY)
    return max(random.uniform(delay / 2, delay), min(requested, _LONGEST_REQUESTED))
