import Lampi.Proofs.Substitution

/-!
# Church–Rosser

Takahashi's proof. Parallel reduction lies between one β-step and many, and every parallel reduct of a term steps in
parallel to its complete development. So parallel reduction has the diamond property.
-/

namespace Lampi.Term

/-- Contracts any of the redexes that a term has, all at once. -/
inductive Parallel : Term → Term → Prop
  | var {n} : Parallel (var n) (var n)
  | const {c} : Parallel (const c) (const c)
  | lam {a a'} : Parallel a a' → Parallel (lam a) (lam a')
  | op1 {o a a'} : Parallel a a' → Parallel (op1 o a) (op1 o a')
  | op2 {o a a' b b'} : Parallel a a' → Parallel b b' → Parallel (op2 o a b) (op2 o a' b')
  | ite {t t' a a' b b'} : Parallel t t' → Parallel a a' → Parallel b b' → Parallel (ite t a b) (ite t' a' b')
  | attempt {a a' b b'} : Parallel a a' → Parallel b b' → Parallel (attempt a b) (attempt a' b')
  | par {a a' b b'} : Parallel a a' → Parallel b b' → Parallel (par a b) (par a' b')
  | beta {body body' a a'} : Parallel body body' → Parallel a a' → Parallel (app (lam body) a) (body'.instantiate a')

/-- Contracts all of them. -/
def develop : Term → Term
  | var n => var n
  | const c => const c
  | lam a => lam a.develop
  | op1 o a => op1 o a.develop
  | app (lam body) a => body.develop.instantiate a.develop
  | op2 o a b => op2 o a.develop b.develop
  | ite t a b => ite t.develop a.develop b.develop
  | attempt a b => attempt a.develop b.develop
  | par a b => par a.develop b.develop

namespace Parallel

variable {t u : Term}

theorem refl (t : Term) : Parallel t t := by
  induction t <;> constructor <;> assumption

theorem rename (h : Parallel t u) (ρ : Nat → Nat) : Parallel (t.rename ρ) (u.rename ρ) := by
  induction h generalizing ρ with
  | beta _ _ body a => rw [rename_instantiate]; exact beta (body _) (a _)
  | _ => constructor <;> apply_assumption

theorem under {σ τ : Nat → Term} (h : ∀ n, Parallel (σ n) (τ n)) : ∀ n, Parallel (under σ n) (under τ n)
  | 0 => var
  | n + 1 => (h n).rename _

theorem subst (h : Parallel t u) {σ τ : Nat → Term} (each : ∀ n, Parallel (σ n) (τ n)) :
    Parallel (t.subst σ) (u.subst τ) := by
  induction h generalizing σ τ with
  | var => exact each _
  | const => exact const
  | lam _ body => exact lam (body (under each))
  | op1 _ a => exact op1 (a each)
  | op2 _ _ a b => exact op2 (a each) (b each)
  | ite _ _ _ t a b => exact ite (t each) (a each) (b each)
  | attempt _ _ a b => exact attempt (a each) (b each)
  | par _ _ a b => exact par (a each) (b each)
  | beta _ _ body a => rw [subst_instantiate]; exact beta (body (under each)) (a each)

theorem triangle (h : Parallel t u) : Parallel u t.develop := by
  induction h with
  | beta _ _ body a => exact body.subst fun | 0 => a | _ + 1 => var
  | @op2 o a a' b b' ha _ iha ihb =>
    by_cases redex : ∃ body, o = .app ∧ a = .lam body
    · obtain ⟨body, rfl, rfl⟩ := redex
      cases ha
      cases iha with | lam body => exact beta body ihb
    · rw [develop]
      · exact op2 iha ihb
      · exact fun body ho ha => redex ⟨body, ho, ha⟩
  | _ => constructor <;> assumption

theorem of_beta (h : Beta t u) : Parallel t u := by
  induction t generalizing u <;> simp only [Beta, reducts, List.mem_append, List.mem_map, List.not_mem_nil] at *
  case op2 o a b iha ihb =>
    obtain (root | ⟨_, h, rfl⟩) | ⟨_, h, rfl⟩ := h
    · unfold contract at root
      split at root <;> simp at root
      rename_i same
      rw [root, same]
      exact beta (refl _) (refl _)
    · exact op2 (iha h) (refl _)
    · exact op2 (refl _) (ihb h)
  all_goals grind [Parallel, refl]

/-- Steps inside a part of a term are steps of the whole. -/
private theorem inside (f : Term → Term) {a b : Term} (steps : a ⟶β* b)
    (keeps : ∀ {a b}, Beta a b → Beta (f a) (f b) := by simp +contextual [Beta, reducts]) : f a ⟶β* f b :=
  steps.map f fun step => .one (keeps step)

theorem betas (h : Parallel t u) : t ⟶β* u := by
  induction h with
  | var | const => exact .refl _
  | lam _ a => exact inside .lam a
  | @op1 o _ _ _ a => exact inside (.op1 o) a
  | @op2 o _ a' b _ _ _ iha ihb => exact (inside (.op2 o · b) iha).trans (inside (.op2 o a') ihb)
  | @ite _ t' a a' b _ _ _ _ iht iha ihb =>
    exact (inside (.ite · a b) iht).trans ((inside (.ite t' · b) iha).trans (inside (.ite t' a') ihb))
  | @attempt _ a' b _ _ _ iha ihb => exact (inside (.attempt · b) iha).trans (inside (.attempt a') ihb)
  | @par _ a' b _ _ _ iha ihb => exact (inside (.par · b) iha).trans (inside (.par a') ihb)
  | @beta _ body' a _ _ _ ihbody iha =>
    refine (inside (fun body => .app (.lam body) a) ihbody).trans ((inside (.app (.lam body')) iha).trans (.one ?_))
    simp [Beta, reducts, contract]

end Parallel

theorem beta_confluent {t a b : Term} (left : t ⟶β* a) (right : t ⟶β* b) : ∃ u, a ⟶β* u ∧ b ⟶β* u := by
  have widen {t u} (h : t ⟶β* u) : Star Parallel t u := h.map id fun step => .one (.of_beta step)
  have diamond {t a b} (_ : True) (ha : Parallel t a) (hb : Parallel t b) : a = b ∨ ∃ u, Parallel a u ∧ Parallel b u :=
    .inr ⟨t.develop, ha.triangle, hb.triangle⟩
  obtain ⟨u, au, bu⟩ :=
    Star.confluent (good := fun _ => True) (fun _ _ => trivial) diamond trivial (widen left) (widen right)
  exact ⟨u, au.map id Parallel.betas, bu.map id Parallel.betas⟩

end Lampi.Term
