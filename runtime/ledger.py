"""The budget, and the cap on calls in flight. It has no clock or thread, and several runs may share one.

A call that runs ahead inside a `try` may be undone, and the program then goes on without the money. So what such calls
have reserved or cost is *at stake* until the calls before them are confirmed, and they wait in a queue of their own.
"""

from collections import OrderedDict
from collections.abc import Callable
from decimal import Decimal
from functools import partial

from attrs import Factory, define, field

from cek.lead import Doubt
from runtime.queues import Slots

DEFAULT_BUDGET = Decimal(5)
DEFAULT_IN_FLIGHT = 32
_STAKE = Decimal("0.25")  # of what is left of the budget
_NO_DOUBT = Doubt()


@define(eq=False)
class Claim:
    """Asks for the money and the slot to start one call."""

    amount: Decimal
    """The most that it can cost."""
    decided: Callable[[bool], object] | None = None
    """Told whether a claim that had to wait is granted."""
    least: Decimal | None = None
    """If the budget has less left than `amount` but at least this, `amount` is lowered to what is left."""
    doubt: Doubt = _NO_DOUBT
    """While this is open, the call is at stake."""


@define
class Ledger:
    """`spent + reserved` never passes `budget`, as long as no call costs more than its claim."""

    budget: Decimal = DEFAULT_BUDGET
    max_in_flight: int = DEFAULT_IN_FLIGHT
    spent: Decimal = Decimal(0)
    reserved: Decimal = field(default=Decimal(0), init=False)
    in_flight: int = field(default=0, init=False)
    _waiting: OrderedDict[Claim, None] = field(factory=OrderedDict, init=False, repr=False)
    _waiting_ahead: OrderedDict[Claim, None] = field(factory=OrderedDict, init=False, repr=False)
    _stakes: dict[Doubt, Decimal] = field(factory=dict, init=False, repr=False)
    _at_stake: Decimal = field(default=Decimal(0), init=False)
    tool_slots: Slots = field(
        default=Factory(lambda ledger: Slots(ledger.max_in_flight), takes_self=True), init=False, repr=False
    )

    def claim(self, claim: Claim) -> bool | None:
        """True: go ahead, and `settle` afterwards. False: it can never be paid for. None: `decided` will say."""
        if claim.amount and claim.doubt and claim.doubt.is_open:
            return self._claim_ahead(claim)
        decision = None if self._waiting else self._decide(claim)
        if decision is None:
            self._waiting[claim] = None
        return decision

    def settle(self, reserved: Decimal, cost: Decimal, doubt: Doubt = _NO_DOUBT) -> None:
        """A granted call has ended."""
        self.in_flight -= 1
        self.reserved -= reserved
        self.spent += cost
        if doubt in self._stakes:
            self._stake(doubt, cost - reserved)
        if self._waiting or self._waiting_ahead:
            self._serve()

    def abandon(self, claim: Claim) -> None:
        """A waiting claim is no longer wanted."""
        self._waiting.pop(claim, None)
        self._waiting_ahead.pop(claim, None)
        self._serve()

    def write_off(self, doubt: Doubt) -> None:
        """What hung on a doubt is no longer at stake, since that is over or its run has ended."""
        if doubt in self._stakes:
            self._at_stake -= self._stakes.pop(doubt)
            self._serve()

    def _claim_ahead(self, claim: Claim) -> bool | None:
        if not (self._waiting or self._waiting_ahead) and self._grant_ahead(claim):
            return True
        self._waiting_ahead[claim] = None
        claim.doubt.when_over(partial(self._doubt_is_over, claim))
        return None

    def _grant_ahead(self, claim: Claim) -> bool:
        fits = self._at_stake + claim.amount <= (self.budget - self.spent) * _STAKE
        if not (fits and claim.doubt.is_open and self._decide(claim)):
            return False
        self._stake(claim.doubt, claim.amount)
        return True

    def _stake(self, doubt: Doubt, amount: Decimal) -> None:
        self._stakes[doubt] = self._stakes.get(doubt, 0) + amount
        self._at_stake += amount

    def _doubt_is_over(self, claim: Claim) -> None:
        if claim in self._waiting_ahead and not claim.doubt.is_undone:
            del self._waiting_ahead[claim]
            self._waiting[claim] = None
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
        while self._waiting_ahead and self._grant_ahead(claim := next(iter(self._waiting_ahead))):
            del self._waiting_ahead[claim]
            assert claim.decided
            claim.decided(True)
