"""The budget, and the cap on calls in flight. It has no clock or thread, and several runs may share one."""

from collections import OrderedDict
from collections.abc import Callable
from decimal import Decimal

from attrs import define, field

DEFAULT_BUDGET = Decimal(5)
DEFAULT_IN_FLIGHT = 32


@define(eq=False)
class Claim:
    """Asks for the money and the slot to start one call."""

    amount: Decimal
    """The most that it can cost."""
    decided: Callable[[bool], object] | None = None
    """Told whether a claim that had to wait is granted."""
    least: Decimal | None = None
    """If the budget has less left than `amount` but at least this, `amount` is lowered to what is left."""


@define
class Ledger:
    """`spent + reserved` never passes `budget`, as long as no call costs more than its claim."""

    budget: Decimal = DEFAULT_BUDGET
    max_in_flight: int = DEFAULT_IN_FLIGHT
    spent: Decimal = Decimal(0)
    reserved: Decimal = field(default=Decimal(0), init=False)
    in_flight: int = field(default=0, init=False)
    _waiting: OrderedDict[Claim, None] = field(factory=OrderedDict, init=False, repr=False)

    def claim(self, claim: Claim) -> bool | None:
        """True: go ahead, and `settle` afterwards. False: it can never be paid for. None: `decided` will say."""
        decision = None if self._waiting else self._decide(claim)
        if decision is None:
            self._waiting[claim] = None
        return decision

    def settle(self, reserved: Decimal, cost: Decimal) -> None:
        """A granted call has ended."""
        self.in_flight -= 1
        self.reserved -= reserved
        self.spent += cost
        if self._waiting:
            self._serve()

    def abandon(self, claim: Claim) -> None:
        """A waiting claim is no longer wanted."""
        del self._waiting[claim]
        self._serve()

    def _decide(self, claim: Claim) -> bool | None:
        amount = claim.amount
        if amount and self.spent + amount > self.budget:
            amount = self.budget - self.spent
            if claim.least is None or amount < claim.least:
                return False
        if self.in_flight >= self.max_in_flight or (amount and self.spent + self.reserved + amount > self.budget):
            return None
        self.in_flight += 1
        self.reserved += amount
        claim.amount = amount
        return True

    def _serve(self) -> None:
        """In order of arrival, so that small calls cannot starve a large one."""
        while self._waiting:
            claim = next(iter(self._waiting))
            decision = self._decide(claim)
            if decision is None:
                return
            del self._waiting[claim]
            assert claim.decided
            claim.decided(decision)
