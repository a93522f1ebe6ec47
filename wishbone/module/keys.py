"""Turns a column of values into keys."""

from wishbone.actor.batch import Batch, Column
from wishbone.actor.values import LONGEST_KEY, MISSING, as_key


def keys_of(batch: Batch, values: Column) -> Column:
    """MISSING stays, and also stands for a value that failed its event."""
    kinds = set(map(type, values))
    if kinds == {int} or (kinds == {str} and max(map(len, values)) <= LONGEST_KEY):
        return values
    return batch.compute(lambda value: value if value is MISSING else as_key(value), values)
