"""An invoice, read from a PDF into a pydantic model. Add `--live` to call a model."""

import sys
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, model_validator

from lampi import File, Lam


class Line(BaseModel):
    item: str
    amount: Decimal = Field(ge=0)


class Invoice(BaseModel):
    seller: str
    due: date
    order: str | None = Field(None, description="the buyer's order number")
    lines: list[Line] = Field(min_length=1)
    total: Decimal

    @model_validator(mode="after")
    def adds_up(self) -> Self:
        """If the model misreads a figure, it is told this and tries again."""
        if (added := sum(line.amount for line in self.lines)) != self.total:
            raise ValueError(f"the lines add up to {added}, not {self.total}")
        return self


reader = Lam("reader", "Read the invoice.", answer=Invoice)
result = reader.run(File(Path(__file__).with_name("invoice.pdf")), simulate="--live" not in sys.argv)
invoice = result.value_as(Invoice)
print(f"Pay {invoice.total:.2f} for {len(invoice.lines)} items by {invoice.due:%d %B %Y}.")
