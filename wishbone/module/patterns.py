"""Regular expressions among a module's arguments."""

import re

from wishbone.actor.errors import ArgumentError


def compile_patterns(sources: str | list[str], argument: str, flags: re.RegexFlag = re.NOFLAG) -> list[re.Pattern[str]]:
    try:
        return [re.compile(source, flags) for source in ([sources] if isinstance(sources, str) else sources)]
    except re.error as error:
        raise ArgumentError(f"bad regex {error.pattern!r}: {error}", argument) from None
