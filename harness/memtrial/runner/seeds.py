"""Seeds that never repeat among a case's runs, and say nothing of the arm."""

_BITS = 31  # what every provider takes
_MASK = (1 << _BITS) - 1


def seed_for(key: str, index: int) -> int:
    """`key` is hex. Each step is a bijection on 31 bits, so different indexes give different seeds."""
    value = index & _MASK
    for shift, multiplier in enumerate((0x2C1B3C6D, 0x297A2D39, 0x45D9F3B5)):
        value = ((value + (int(key, 16) >> 8 * shift)) * multiplier) & _MASK
        value ^= value >> 15
    return value
