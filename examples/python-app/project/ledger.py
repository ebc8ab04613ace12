"""Reads expenses from lines such as `food;12.50`."""

from decimal import Decimal


def read(lines):
    rows = (line.split(";") for line in lines)
    return [(category, Decimal(amount)) for category, amount in rows]
