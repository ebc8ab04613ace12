"""Adds up the expenses that ledger.read gives."""


def by_category(expenses):
    totals = {}
    for category, amount in expenses:
        totals[category] = totals.get(category, 0) + amount
    return totals
