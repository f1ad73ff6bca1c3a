import Lampi.Reduction

/-!
# Simple types

`Γ` lists the types of the variables, and `Δ` gives those of the cells and channels that exist.
-/

namespace Lampi

inductive Ty
  | unit | bool | num | text
  | arrow (a b : Ty)
  | pair (a b : Ty)
  | cell (a : Ty)
  | chan (a : Ty)

abbrev HeapTyping := Name → Option Ty

inductive Const.HasType (Δ : HeapTyping) : Const → Ty → Prop
  | unit : HasType Δ .unit .unit
  | bool {b} : HasType Δ (.bool b) .bool
  | num {n} : HasType Δ (.num n) .num
  | text {s} : HasType Δ (.text s) .text
  | cell {name α} : Δ name = some (.cell α) → HasType Δ (.name name) (.cell α)
  | chan {name α} : Δ name = some (.chan α) → HasType Δ (.name name) (.chan α)

/-- The type of the operand, and of the result. -/
inductive Op1.HasType : Op1 → Ty → Ty → Prop
  | fst {α β} : HasType .fst (.pair α β) α
  | snd {α β} : HasType .snd (.pair α β) β
  | fix {n α} : HasType (.fix n) (.arrow (.arrow α α) (.arrow α α)) (.arrow α α)
  | raise {α} : HasType .raise .text α
  | ref {α} : HasType .ref α (.cell α)
  | read {α} : HasType .read (.cell α) α
  | nu {α} : HasType .nu .num (.chan α)
  | receive {α} : HasType .receive (.chan α) α
  | close {α} : HasType .close (.chan α) .unit
  | ask : HasType .ask .num .num

/-- The type of both operands, and of the result. -/
inductive Prim.HasType : Prim → Ty → Ty → Prop
  | add : HasType .add .num .num
  | sub : HasType .sub .num .num
  | mul : HasType .mul .num .num
  | less : HasType .less .num .bool
  | equalNumbers : HasType .equal .num .bool
  | equalTexts : HasType .equal .text .bool

/-- The types of the two operands, and of the result. -/
inductive Op2.HasType : Op2 → Ty → Ty → Ty → Prop
  | app {α β} : HasType .app (.arrow α β) α β
  | pair {α β} : HasType .pair α β (.pair α β)
  | prim {p α β} : Prim.HasType p α β → HasType (.prim p) α α β
  | write {α} : HasType .write (.cell α) α .unit
  | send {α} : HasType .send (.chan α) α .unit

inductive Typed (Δ : HeapTyping) : List Ty → Term → Ty → Prop
  | var {Γ n α} : Γ[n]? = some α → Typed Δ Γ (.var n) α
  | const {Γ c α} : Const.HasType Δ c α → Typed Δ Γ (.const c) α
  | lam {Γ body α β} : Typed Δ (α :: Γ) body β → Typed Δ Γ (.lam body) (.arrow α β)
  | op1 {Γ o a α β} : Op1.HasType o α β → Typed Δ Γ a α → Typed Δ Γ (.op1 o a) β
  | op2 {Γ o a b α β γ} : Op2.HasType o α β γ → Typed Δ Γ a α → Typed Δ Γ b β → Typed Δ Γ (.op2 o a b) γ
  | ite {Γ test a b α} : Typed Δ Γ test .bool → Typed Δ Γ a α → Typed Δ Γ b α → Typed Δ Γ (.ite test a b) α
  | attempt {Γ body handler α} :
    Typed Δ Γ body α → Typed Δ Γ handler (.arrow .text α) → Typed Δ Γ (.attempt body handler) α
  | par {Γ a b α β} : Typed Δ Γ a α → Typed Δ Γ b β → Typed Δ Γ (.par a b) (.pair α β)

/-- A program has no free variable, and names no cell or channel. -/
def Term.HasType (program : Term) (τ : Ty) : Prop := Typed (fun _ => none) [] program τ

inductive Item.HasType (Δ : HeapTyping) : Item Term → Ty → Prop
  | cell {v α} : Typed Δ [] v α → HasType Δ (.cell v) (.cell α)
  | channel {capacity buffer closed α} :
    (∀ v ∈ buffer, Typed Δ [] v α) → HasType Δ (.channel capacity buffer closed) (.chan α)

/-- Every name that has a type stands for an item of that type. -/
def Heap.HasType (heap : Heap Term) (Δ : HeapTyping) : Prop :=
  ∀ name α, Δ name = some α → ∃ item, heap.get name = some item ∧ item.HasType Δ α

def Reduction.HasType (c : Reduction) (Δ : HeapTyping) (τ : Ty) : Prop :=
  c.world.heap.HasType Δ ∧ Typed Δ [] c.main.term τ

/-- `Δ'` has more names than `Δ`, and gives the old ones the same types. -/
def HeapTyping.Extends (Δ' Δ : HeapTyping) : Prop := ∀ name α, Δ name = some α → Δ' name = some α

/-- The process `p` stands before a send or a receive on an open channel. -/
def Reduction.WaitsOnChannel (c : Reduction) (p : Pid) : Prop :=
  ∃ name how next capacity buffer, c.main.requestOf p = some (.use name how, next) ∧
    (how = .receive ∨ ∃ v, how = .send v) ∧ c.world.heap.get name = some (.channel capacity buffer false)

/-- Every process that is not waiting for its own branches has ended, can take a step, or waits on a channel. -/
def Reduction.Progresses (c : Reduction) : Prop :=
  ∀ p forks t, c.main.find p = some (.run forks t) →
    (∃ result, next t = .done result) ∨ (∃ d, c.move (.alone p) = some d) ∨ c.WaitsOnChannel p

end Lampi
