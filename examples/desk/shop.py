"""The shop behind the desk. Its refunds are files in the folder `refunds`."""

from pathlib import Path

ORDERS = {"A1": {"item": "kettle", "paid": 40}, "B2": {"item": "toaster", "paid": 25}}


def look_up(order: str) -> dict:
    if order not in ORDERS:
        raise LookupError(f"there is no order {order}")
    return ORDERS[order]


def refund(order: str) -> str:
    """An order has one file, so it is paid back once however often this is called."""
    paid = look_up(order)["paid"]
    Path("refunds").mkdir(exist_ok=True)
    Path("refunds", order).write_text(f"{paid}\n", encoding="utf-8")
    return f"Paid back {paid}."
