import Lampi.Machine
import Lampi.Proofs.Contexts
import Lampi.Proofs.Substitution

/-!
# The machine's rules, read back

Each rule is either one rule of reduction, or bookkeeping: it leaves the term as it is, and lowers a weight.
-/

namespace Lampi.Machine

def readUse : Use Value → Use Term
  | .read => .read
  | .write v => .write v.term
  | .send v => .send v.term
  | .receive => .receive
  | .close => .close

def readAction : Action Value → Action Term
  | .skip => .skip
  | .new item => .new (readItem item)
  | .use name how => .use name (readUse how)
  | .ask question => .ask question

def readNext : Next Value State Kont → Next Term Term Context
  | .done result => .done (result.map Value.term)
  | .step after => .step after.term
  | .act action κ => .act (readAction action) (κ.map Frame.term)
  | .fork left right κ => .fork left.term right.term (κ.map Frame.term)
  | .stuck => .stuck

/-- A bound on the bookkeeping that a term can start. -/
def size : Term → Nat
  | .op1 _ a => size a + 2
  | .op2 _ a b => size a + size b + 3
  | .ite a _ _ | .attempt a _ => size a + 1
  | _ => 1

def Frame.weight : Frame → Nat
  | .op1 _ | .right .. => 1
  | .left _ b _ => size b + 2
  | .give _ => 2
  | .ite .. | .attempt .. => 0

def State.weight : State → Nat
  | .eval t _ κ => size t + (κ.map Frame.weight).sum
  | .ret _ κ | .throw _ κ => (κ.map Frame.weight).sum

@[simp] theorem Value.isValue : ∀ v : Value, v.term.isValue
  | .const _ | .closure .. => by simp [term, Term.isValue]
  | .pair a b => by simp [term, Term.isValue, isValue a, isValue b]
  | .fix _ f => by simp [term, Term.isValue, isValue f]

theorem substitution_lookup (ρ : Env) (n : Nat) : ∃ m, substitution ρ n = (ρ[n]?.map Value.term).getD (.var m) := by
  induction ρ generalizing n with
  | nil => exact ⟨n, by simp [substitution]⟩
  | cons v ρ ih => cases n <;> simp [substitution, ih]

theorem evaluates (κ : Kont) : Context.Evaluates (κ.map Frame.term) := by
  intro o v mem
  obtain ⟨frame, _, same⟩ := List.mem_map.mp mem
  cases frame <;> cases same
  exact Value.isValue _

/-- The state's rule is bookkeeping. -/
def State.Busy (s : State) : Prop := ∃ after, next s = .step after ∧ after.term = s.term ∧ after.weight < s.weight

/-- The state's rule is that of its term. -/
def State.Exact (s : State) : Prop := Reduction.next s.term = readNext (next s)

/-- It is enough to look at the redex. -/
private theorem exact_of_redex {s : State} (κ : Kont) (t : Term) (term : s.term = plug (κ.map Frame.term) t)
    (redex : t.isValue = false) (rule : Reduction.inside (κ.map Frame.term) t = readNext (next s)) :
    s.Busy ∨ s.Exact :=
  .inr (by rw [State.Exact, term, Reduction.next_plug (evaluates κ) redex, rule])

section
attribute [local simp] State.Busy State.term State.weight Frame.term Frame.weight Frame.fill Value.term
  next plug size readNext readAction readUse readItem Result.map Reduction.inside Term.isValue Term.subst

private theorem eval_cases (t : Term) (ρ : Env) (κ : Kont) : (State.eval t ρ κ).Busy ∨ (State.eval t ρ κ).Exact := by
  cases t with
  | var n =>
    obtain ⟨m, lookup⟩ := substitution_lookup ρ n
    cases found : ρ[n]? with
    | some => left; simp [enter, lookup, found]
    | none => exact exact_of_redex κ (.var m) (by simp [lookup, found]) rfl (by simp [enter, found])
  | par => exact exact_of_redex κ (.par _ _) rfl rfl rfl
  | _ => left; simp [enter] <;> omega

private theorem unary_cases (o : Op1) (v : Value) (κ : Kont) :
    (State.ret v (.op1 o :: κ)).Busy ∨ (State.ret v (.op1 o :: κ)).Exact := by
  cases o with
  | fix => left; simp [unary]
  | raise =>
    rcases v with ⟨_ | _ | _ | _ | _⟩ | _ | _ | _
    case const.text => left; simp [unary]
    all_goals exact exact_of_redex κ (.op1 _ _) rfl rfl (by simp [unary, Reduction.unary])
  | nu =>
    refine exact_of_redex κ (.op1 _ v.term) rfl rfl ?_
    rcases v with ⟨_ | _ | n | _ | _⟩ | _ | _ | _ <;> simp [unary, Reduction.unary]
    by_cases negative : n < 0 <;> simp [negative]
  | _ =>
    refine exact_of_redex κ (.op1 _ v.term) rfl rfl ?_
    rcases v with ⟨_ | _⟩ | _ | _ | _ <;> simp [unary, Reduction.unary]

private theorem binary_cases (o : Op2) (v w : Value) (κ : Kont) :
    (State.ret w (.right o v :: κ)).Busy ∨ (State.ret w (.right o v :: κ)).Exact := by
  cases o with
  | pair => left; simp [binary]
  | app =>
    refine exact_of_redex κ (.op2 _ v.term w.term) rfl rfl ?_
    rcases v with _ | _ | _ | ⟨_ | _⟩ <;> simp [binary, Reduction.binary, Term.instantiate_under, substitution]
  | prim p =>
    refine exact_of_redex κ (.op2 _ v.term w.term) rfl rfl ?_
    cases v <;> cases w <;> simp [binary, Reduction.binary]
    next a b => cases p.apply a b <;> simp
  | _ =>
    refine exact_of_redex κ (.op2 _ v.term w.term) rfl rfl ?_
    rcases v with ⟨_ | _⟩ | _ | _ | _ <;> simp [binary, Reduction.binary]

theorem State.busy_or_exact : ∀ s : State, s.Busy ∨ s.Exact
  | .eval .. => eval_cases ..
  | .ret _ [] => .inr (by simp [Exact, Reduction.next])
  | .ret _ (.op1 _ :: _) => unary_cases ..
  | .ret _ (.right .. :: _) => binary_cases ..
  | .ret _ (.left .. :: _) => .inl (by simp; omega)
  | .ret _ (.give _ :: _) => .inl (by simp)
  | .ret _ (.attempt .. :: κ) => exact_of_redex κ (.attempt _ _) rfl rfl (by simp)
  | .ret v (.ite .. :: κ) => by
    refine exact_of_redex κ (.ite _ _ _) rfl rfl ?_
    rcases v with ⟨_ | ⟨_ | _⟩ | _⟩ | _ | _ | _ <;> simp [branch, Reduction.branch]
  | .throw kind κ => by
    refine exact_of_redex κ (.failure kind) rfl rfl ?_
    rcases κ with _ | ⟨_ | _, _⟩ <;> simp [Reduction.unary, Reduction.unwind]

end

theorem resume_term (κ : Kont) (result : Result Value) :
    (resume κ result).term = Reduction.resume (κ.map Frame.term) (result.map Value.term) := by
  cases result <;> rfl

end Lampi.Machine
