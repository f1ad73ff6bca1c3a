import Lampi.Terms

/-! # How renamings and substitutions compose, and facts about sequences of steps -/

namespace Lampi

@[simp] theorem cons_zero {α : Type} (a : α) (f : Nat → α) : cons a f 0 = a := rfl
@[simp] theorem cons_succ {α : Type} (a : α) (f : Nat → α) (n : Nat) : cons a f (n + 1) = f n := rfl

namespace Term

@[simp] theorem under_zero (σ : Nat → Term) : under σ 0 = var 0 := rfl
@[simp] theorem under_succ (σ : Nat → Term) (n : Nat) : under σ (n + 1) = (σ n).rename (· + 1) := rfl

theorem rename_eq_subst (ρ : Nat → Nat) (t : Term) : t.rename ρ = t.subst fun n => var (ρ n) := by
  induction t generalizing ρ <;> simp [rename, subst, *]
  congr; funext n; cases n <;> rfl

theorem subst_rename (σ : Nat → Term) (ρ : Nat → Nat) (t : Term) :
    (t.rename ρ).subst σ = t.subst fun n => σ (ρ n) := by
  induction t generalizing σ ρ <;> simp [rename, subst, *]
  congr; funext n; cases n <;> rfl

theorem rename_rename (ρ' ρ : Nat → Nat) (t : Term) : (t.rename ρ).rename ρ' = t.rename fun n => ρ' (ρ n) := by
  rw [rename_eq_subst ρ', subst_rename, rename_eq_subst]

theorem rename_subst (ρ : Nat → Nat) (σ : Nat → Term) (t : Term) :
    (t.subst σ).rename ρ = t.subst fun n => (σ n).rename ρ := by
  induction t generalizing σ ρ <;> simp [rename, subst, *]
  congr; funext n; cases n <;> simp [rename, rename_rename]

theorem subst_subst (τ σ : Nat → Term) (t : Term) : (t.subst σ).subst τ = t.subst fun n => (σ n).subst τ := by
  induction t generalizing σ τ <;> simp [subst, *]
  congr; funext n; cases n <;> simp [subst, subst_rename, rename_subst]

@[simp] theorem subst_var (t : Term) : t.subst var = t := by
  have : under var = var := by funext n; cases n <;> rfl
  induction t <;> simp [subst, *]

theorem instantiate_under (body a : Term) (σ : Nat → Term) :
    (body.subst (under σ)).instantiate a = body.subst (cons a σ) := by
  rw [instantiate, subst_subst]
  congr; funext n; cases n <;> simp [subst, subst_rename]

theorem subst_instantiate (body a : Term) (σ : Nat → Term) :
    (body.instantiate a).subst σ = (body.subst (under σ)).instantiate (a.subst σ) := by
  rw [instantiate_under, instantiate, subst_subst]
  congr; funext n; cases n <;> rfl

theorem rename_instantiate (body a : Term) (ρ : Nat → Nat) :
    (body.instantiate a).rename ρ = (body.rename (cons 0 fun n => ρ n + 1)).instantiate (a.rename ρ) := by
  simp only [rename_eq_subst, subst_instantiate]
  congr; funext n; cases n <;> rfl

end Term

namespace Star

variable {α β : Type} {r : α → α → Prop} {a b c : α}

theorem one (h : r a b) : Star r a b := head h (refl b)

theorem trans (first : Star r a b) (second : Star r b c) : Star r a c := by
  induction first with
  | refl => exact second
  | head step _ ih => exact head step (ih second)

theorem map {s : β → β → Prop} (f : α → β) (each : ∀ {a b}, r a b → Star s (f a) (f b)) (h : Star r a b) :
    Star s (f a) (f b) := by
  induction h with
  | refl => exact refl _
  | head step _ ih => exact (each step).trans ih

/-- If any two steps from a state with the property `good` are one step from meeting, so do any two sequences. -/
theorem confluent {good : α → Prop} (keeps : ∀ {a b}, good a → r a b → good b)
    (diamond : ∀ {a b c}, good a → r a b → r a c → b = c ∨ ∃ d, r b d ∧ r c d)
    (ha : good a) (left : Star r a b) (right : Star r a c) : ∃ d, Star r b d ∧ Star r c d := by
  have strip : ∀ {a b c}, good a → r a b → Star r a c → ∃ d, Star r b d ∧ Star r c d := by
    intro a b c ha one many
    induction many generalizing b with
    | refl => exact ⟨b, refl b, .one one⟩
    | head step rest ih =>
      obtain rfl | ⟨e, be, step'⟩ := diamond ha one step
      · exact ⟨_, rest, refl _⟩
      · obtain ⟨d, ed, cd⟩ := ih (keeps ha step) step'
        exact ⟨d, head be ed, cd⟩
  induction left generalizing c with
  | refl => exact ⟨c, right, refl c⟩
  | head step _ ih =>
    obtain ⟨e, be, ce⟩ := strip ha step right
    obtain ⟨d, bd, ed⟩ := ih (keeps ha step) be
    exact ⟨d, bd, ce.trans ed⟩

end Star

end Lampi
