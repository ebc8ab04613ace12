import ledger
import totals


def test_each_category_is_added_up():
    expenses = ledger.read(["food;2", "rent;5", "food;1"])
    assert totals.by_category(expenses) == {"food": 3, "rent": 5}
