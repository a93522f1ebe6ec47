"""Checks passwords against Apache's `$apr1$` hashes."""

import hmac
from functools import lru_cache
from hashlib import md5

_ALPHABET = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
# The digest's bytes, in the groups in which they are written.
_GROUPS = ((0, 6, 12), (1, 7, 13), (2, 8, 14), (3, 9, 15), (4, 10, 5), (11,))
_LONGEST_PASSWORD = 256

PREFIX = "$apr1$"


def matches(password: bytes, stored: str) -> bool:
    salt = stored.removeprefix(PREFIX).partition("$")[0]
    return len(password) <= _LONGEST_PASSWORD and hmac.compare_digest(_hashed(password, salt).encode(), stored.encode())


@lru_cache(maxsize=256)
def _hashed(password: bytes, salt_text: str) -> str:
    salt, size = salt_text.encode(), len(password)
    filler = md5(password + salt + password).digest() * (size // 16 + 1)
    by_bits = b"".join(b"\0" if size >> bit & 1 else password[:1] for bit in range(size.bit_length()))
    digest = md5(password + PREFIX.encode() + salt + filler[:size] + by_bits).digest()
    for turn in range(1000):
        first, last = (password, digest) if turn % 2 else (digest, password)
        digest = md5(first + salt * bool(turn % 3) + password * bool(turn % 7) + last).digest()
    numbers = [(int.from_bytes(bytes(digest[at] for at in group)), len(group) + 1) for group in _GROUPS]
    text = "".join(_ALPHABET[number >> 6 * place & 63] for number, width in numbers for place in range(width))
    return f"{PREFIX}{salt_text}${text}"
