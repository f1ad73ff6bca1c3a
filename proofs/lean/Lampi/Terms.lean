/-!
# Terms, substitution and β-reduction

A variable is the number of binders between it and its own, so terms that differ only in the names of bound
variables are equal. `lam` is the only binder: `let x = a in e` is `(\x. e) a`, and a handler is a function.
-/

namespace Lampi

inductive Side | left | right
  deriving DecidableEq

/-- A process is named by the way to it from the main one, `[]`: which of its parent's forks, and which side. -/
abbrev Pid := List (Nat × Side)

/-- A cell or a channel is named by who made it, and how many that process had made before. -/
structure Name where
  maker : Pid
  index : Nat
  deriving DecidableEq

inductive Const
  | unit
  | bool (b : Bool)
  | num (n : Int)
  | text (s : String)
  /-- No program holds one of these at the start. -/
  | name (n : Name)
  deriving DecidableEq

inductive Prim | add | sub | mul | less | equal
  deriving DecidableEq

/-- The forms that evaluate one operand. -/
inductive Op1
  | fst | snd
  /-- `Y_n f` -/
  | fix (bound : Nat)
  /-- The operand is the kind of the failure. -/
  | raise
  | ref | read
  /-- The operand is the capacity of the new channel. -/
  | nu
  | receive | close
  /-- A call of a model. -/
  | ask
  deriving DecidableEq

/-- The forms that evaluate two operands, from left to right. -/
inductive Op2 | app | pair | prim (p : Prim) | write | send
  deriving DecidableEq

inductive Term
  | var (index : Nat)
  | const (c : Const)
  | lam (body : Term)
  | op1 (o : Op1) (a : Term)
  | op2 (o : Op2) (a b : Term)
  | ite (test a b : Term)
  /-- `try body catch handler` -/
  | attempt (body handler : Term)
  /-- `(a | b)` -/
  | par (a b : Term)
  deriving DecidableEq

def Prim.apply : Prim → Const → Const → Option Const
  | .add, .num a, .num b => some (.num (a + b))
  | .sub, .num a, .num b => some (.num (a - b))
  | .mul, .num a, .num b => some (.num (a * b))
  | .less, .num a, .num b => some (.bool (a < b))
  | .equal, a, b => some (.bool (a = b))
  | _, _, _ => none

/-- The sequence that starts with `head` and goes on with `tail`. -/
def cons {α : Type} (head : α) (tail : Nat → α) : Nat → α
  | 0 => head
  | n + 1 => tail n

namespace Term

@[match_pattern] abbrev app (f a : Term) : Term := op2 .app f a
@[match_pattern] abbrev pair (a b : Term) : Term := op2 .pair a b
@[match_pattern] abbrev Y (n : Nat) (f : Term) : Term := op1 (.fix n) f
@[match_pattern] abbrev failure (kind : String) : Term := op1 .raise (const (.text kind))

def isValue : Term → Bool
  | const _ | lam _ => true
  | Y _ f => f.isValue
  | pair a b => a.isValue && b.isValue
  | _ => false

def rename (ρ : Nat → Nat) : Term → Term
  | var n => var (ρ n)
  | const c => const c
  | lam body => lam (body.rename (cons 0 fun n => ρ n + 1))
  | op1 o a => op1 o (a.rename ρ)
  | op2 o a b => op2 o (a.rename ρ) (b.rename ρ)
  | ite test a b => ite (test.rename ρ) (a.rename ρ) (b.rename ρ)
  | attempt a b => attempt (a.rename ρ) (b.rename ρ)
  | par a b => par (a.rename ρ) (b.rename ρ)

/-- What a substitution becomes under a binder. -/
def under (σ : Nat → Term) : Nat → Term :=
  cons (var 0) fun n => (σ n).rename (· + 1)

/-- Replaces each free variable `n` with `σ n`. -/
def subst (σ : Nat → Term) : Term → Term
  | var n => σ n
  | const c => const c
  | lam body => lam (body.subst (under σ))
  | op1 o a => op1 o (a.subst σ)
  | op2 o a b => op2 o (a.subst σ) (b.subst σ)
  | ite test a b => ite (test.subst σ) (a.subst σ) (b.subst σ)
  | attempt a b => attempt (a.subst σ) (b.subst σ)
  | par a b => par (a.subst σ) (b.subst σ)

/-- `body[x := a]`, for the body of `\x. body`. -/
def instantiate (body a : Term) : Term :=
  body.subst (cons a var)

/-- What a term becomes if it is itself a β-redex. -/
def contract : Term → Option Term
  | app (lam body) a => some (body.instantiate a)
  | _ => none

/-- The pure calculus: what one β-step, anywhere in a term, can give. The leftmost outermost comes first. -/
def reducts : Term → List Term
  | var _ | const _ => []
  | lam body => body.reducts.map lam
  | op1 o a => a.reducts.map (op1 o)
  | op2 o a b => (op2 o a b).contract.toList ++ a.reducts.map (op2 o · b) ++ b.reducts.map (op2 o a)
  | ite test a b => test.reducts.map (ite · a b) ++ a.reducts.map (ite test · b) ++ b.reducts.map (ite test a)
  | attempt a b => a.reducts.map (attempt · b) ++ b.reducts.map (attempt a)
  | par a b => a.reducts.map (par · b) ++ b.reducts.map (par a)

def Beta (t u : Term) : Prop := u ∈ t.reducts

end Term

/-- Any number of steps of a relation, or none. -/
inductive Star {α : Type} (r : α → α → Prop) : α → α → Prop
  | refl (a : α) : Star r a a
  | head {a b c : α} : r a b → Star r b c → Star r a c

infix:50 " ⟶β* " => Star Term.Beta

end Lampi
