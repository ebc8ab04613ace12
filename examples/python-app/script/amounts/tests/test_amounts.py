from decimal import Decimal

import ledger


def test_a_dollar_sign_and_commas_are_read():
    assert ledger.read(["rent;$1,200.50"]) == [("rent", Decimal("1200.50"))]
