"""What each of the machine's rules does, in a line."""

_FIRST_PART = "⟨op(e₁ … eₙ), ρ, κ⟩ → ⟨e₁, ρ, op(□ … eₙ) :: κ⟩"
_FORK = "⟨(P | Q), ρ, κ⟩ → ⟨fork P Q, κ⟩"
_EXIT = "⟨v, κ⟩ → ⟨exit v⟩"
_FORMS = "Binary Unary Fix Tuple List Record With Field Format Agent Tool Shared Nu Select Send-Start Receive-Start"

MEANINGS = {
    **dict.fromkeys(_FORMS.split(), _FIRST_PART),
    **dict.fromkeys(["Halt", "Branch-Done", "Pair-Left", "Pair-Right"], _EXIT),
    "Lit": "⟨c, ρ, κ⟩ → ⟨c, κ⟩",
    "Var": "⟨x, ρ, κ⟩ → ⟨ρ(x), κ⟩",
    "Lam": "⟨λx.e, ρ, κ⟩ → ⟨⟨λx.e, ρ⟩, κ⟩",
    "App": "⟨f a, ρ, κ⟩ → ⟨f, ρ, ArgK(a, ρ) :: κ⟩",
    "Arg": "⟨v, ArgK(a, ρ) :: κ⟩ → ⟨a, ρ, FunK(v) :: κ⟩",
    "Beta": "⟨v, FunK(⟨λx.e, ρ⟩) :: κ⟩ → ⟨e, ρ[x ↦ v], κ⟩",
    "Delta": "⟨v, FunK(p) :: κ⟩ → ⟨δ(p, v), κ⟩",
    "Oracle": "⟨v, FunK(a) :: κ⟩ → ⟨ask a v, κ⟩",
    "Compose": "⟨v, FunK(f >> g) :: κ⟩ → ⟨v, FunK(f) :: FunK(g) :: κ⟩",
    "Y-Unfold": "⟨v, FunK(Y_n f) :: κ⟩ → ⟨Y_(n-1) f, FunK(f) :: GiveK(v) :: κ⟩",
    "Y-Bound": "⟨v, FunK(Y_0 f) :: κ⟩ → ⟨v, κ⟩: the bound is reached",
    "Give": "⟨f, GiveK(v) :: κ⟩ → ⟨v, FunK(f) :: κ⟩",
    "Resolve": "⟨v, FunK(u) :: κ⟩ → ⟨v, FunK(f) :: κ⟩, if u is the function f",
    "Library": "⟨f a, ρ, κ⟩ → ⟨f a, ρ, LibraryK :: κ⟩",
    "Return": "⟨v, LibraryK :: κ⟩ → ⟨v, κ⟩",
    "Let": "⟨let p = a in e, ρ, κ⟩ → ⟨a, ρ, LetK(p, e, ρ) :: κ⟩",
    "Bind": "⟨v, K(p, e, ρ) :: κ⟩ → ⟨e, ρ[p ↦ v], κ⟩",
    "If": "⟨if c then a else b, ρ, κ⟩ → ⟨c, ρ, IfK(a, b, ρ) :: κ⟩",
    "Branch": "⟨true, IfK(a, b, ρ) :: κ⟩ → ⟨a, ρ, κ⟩, and b for false",
    "Case": "⟨case e of arms, ρ, κ⟩ → ⟨e, ρ, CaseK(arms, ρ) :: κ⟩",
    "Match": "go on with the first pattern that matches, and its names bound",
    "Seq": "⟨a; b, ρ, κ⟩ → ⟨a, ρ, SeqK(b, ρ) :: κ⟩",
    "Drop": "⟨v, SeqK(b, ρ) :: κ⟩ → ⟨b, ρ, κ⟩",
    "Next": "⟨v, op(… □ e …) :: κ⟩ → ⟨e, ρ, op(… v □ …) :: κ⟩",
    "Prim": "⟨v, op(v₁ … □) :: κ⟩ → ⟨δ(op, v₁ … v), κ⟩",
    "Offer": "the operands are values, so the operation goes to the scheduler",
    "Try": "⟨try e catch h, ρ, κ⟩ → ⟨mark, GuardK(e, h, ρ) :: κ⟩",
    "Guard": "⟨mark, GuardK(e, h, ρ) :: κ⟩ → ⟨e, ρ, TryK(h, ρ) :: κ⟩",
    "Try-Done": "⟨v, TryK(h, ρ) :: κ⟩ → ⟨v, κ⟩",
    "Unwind": "drop the frames up to the nearest TryK; with none, the process fails",
    "Catch": "⟨err, CatchK(x -> h, ρ) :: κ⟩ → ⟨h, ρ[x ↦ err], κ⟩",
    "Par": _FORK,
    "Racy": _FORK,
    # The scheduler's.
    "Allocate": "make a fresh cell or channel",
    "Read": "⟨read x, κ⟩ → ⟨σ(x), κ⟩",
    "Write": "⟨write x v, κ⟩ → ⟨(), κ⟩, with σ[x ↦ v]",
    "Take": "read the cell that is to be updated",
    "Swap": "write the updated value, or start again if the cell has changed",
    "Send": "give the message to a receiver or the buffer, or else wait",
    "Receive": "take a message from the buffer or a sender, or else wait",
    "Close": "close the channel, and fail those who wait on it",
    "Fork": "start a process for each branch, and wait for all",
    "Consult": "start the agent's loop with its tools, as a process of its own",
    "Exit": "the process ends",
    "Ask": "send a request to the agent's model",
    "Use": "call the tool",
    # The world's.
    "Answer": "the answer arrives",
    "Timeout": "the time is up",
}

IN_ONE_STEP = "⟨e, ρ, κ⟩ → …, with simple operands evaluated in place"
"""For the rules of a recorded run, which takes larger steps than the prompt does."""
