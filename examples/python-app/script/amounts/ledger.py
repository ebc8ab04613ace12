"""Reads expenses from lines such as `rent;$1,200.50`."""

from decimal import Decimal


def parse_amount(text):
    return Decimal(text.strip().removeprefix("$").replace(",", ""))


def read(lines):
    rows = (line.split(";") for line in lines)
    return [(category, parse_amount(amount)) for category, amount in rows]
