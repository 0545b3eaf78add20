"""How a learning rate falls."""

import math


def cosine_decay(done: int, total: int) -> float:
    return (1 + math.cos(math.pi * done / total)) / 2
