"""Texts such as `{user[name]} paid {total:.2f}`, to be filled from data alone; `str.format` reaches any attribute."""

import re
from functools import lru_cache
from itertools import count
from string import Formatter


@lru_cache(maxsize=256)
def positional(text: str) -> tuple[str, list[str]]:
    """Return the text with a number in each placeholder, and the path that each stands for."""
    paths: list[str] = []
    unnamed = count()

    def numbered(part: str) -> str:
        pieces = []
        for literal, name, style, conversion in Formatter().parse(part):
            pieces.append(literal.replace("{", "{{").replace("}", "}}"))
            if name is not None:
                number = len(paths)
                paths.append(re.sub(r"\[([^\d\]][^\]]*)\]", r".\1", name) or str(next(unnamed)))
                pieces.append(f"{{{number}{f'!{conversion}' if conversion else ''}:{numbered(style or '')}}}")
        return "".join(pieces)

    return numbered(text), paths
