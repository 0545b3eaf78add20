"""Seeds derived from names, so that no random state has to be shared or saved."""

import hashlib


def derive_seed(*parts: object) -> int:
    """Return a 63-bit seed that depends on the parts alone, in any process and on any machine."""
    digest = hashlib.sha256("\0".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1
