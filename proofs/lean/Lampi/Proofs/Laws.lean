import Lampi.Proofs.Contexts
import Lampi.Proofs.Diamond

/-! # The cost, and the laws of `Y_n` -/

namespace Lampi

namespace Config

variable {V S K : Type} [Engine V S K] [Values V] {c d : Config V S K}

theorem Step.cost (step : c ⟶ d) : d.world.cost = c.world.cost ∨ ∃ p question next,
    c.main.requestOf p = some (.ask question, next) ∧
    d.world.cost = c.world.cost + (c.world.oracle p (c.world.calls p) question).cost := by
  obtain ⟨_, moves⟩ | ⟨_, _, _, rfl⟩ := step_iff.mp step
  · cases moves with
    | meet => exact .inl rfl
    | @alone p action next _ _ request performed =>
      cases action with
      | ask question => cases performed; exact .inr ⟨p, question, next, request, rfl⟩
      | use => obtain ⟨_, _, _, _, rfl⟩ := World.perform_use.mp performed; exact .inl rfl
      | _ => cases performed; exact .inl rfl
  · exact .inl rfl

theorem cost_le (steps : c ⟶* d) : c.world.cost ≤ d.world.cost := by
  induction steps with
  | refl => exact Nat.le_refl _
  | head step _ ih => obtain same | ⟨_, _, _, _, more⟩ := step.cost <;> omega

end Config

namespace Term

open Reduction

variable {t u w f v : Term}

theorem Equivalent.trans (first : t ≃ u) (second : u ≃ w) : t ≃ w :=
  fun c p n E there evaluates f => (first c p n E there evaluates f).trans (second c p n E there evaluates f)

/-- A redex is equivalent to what it contracts to, since that step commutes with all that other processes do. -/
theorem Equivalent.of_rule (redex : t.isValue = false) (rule : ∀ E, inside E t = .step (plug E u)) : t ≃ u := by
  intro c p n E there evaluates f
  obtain ⟨_, found⟩ := Option.isSome_iff_exists.mp (Proc.mem_pids.mp there)
  have request : (c.running p n (plug E t)).main.requestOf p = some (.skip, fun _ => .run n (plug E u)) := by
    simp [running, Proc.requestOf, Proc.find_set_same found, Proc.request, next_plug evaluates redex, rule]
  have moves := Config.Moves.alone request rfl
  rw [moves.endsIn_private (by simp [Config.accessOf, request])]
  simp [running, Proc.set_set]

theorem fix_zero (hf : f.isValue) (hv : v.isValue) : app (Y 0 f) v ≃ v :=
  .of_rule rfl (by simp [inside, binary, isValue, hf, hv])

theorem fix_succ {n : Nat} (hf : f.isValue) (hv : v.isValue) : app (Y (n + 1) f) v ≃ app (app f (Y n f)) v :=
  .of_rule rfl (by simp [inside, binary, isValue, hf, hv])

theorem fix_iterates (hf : f.isValue) {state : Nat → Term} (values : ∀ i, (state i).isValue)
    (turn : ∀ again i, again.isValue → app (app f again) (state i) ≃ app again (state (i + 1))) (n i : Nat) :
    app (Y n f) (state i) ≃ state (i + n) := by
  induction n generalizing i with
  | zero => exact fix_zero hf (values i)
  | succ n ih =>
    rw [show i + (n + 1) = i + 1 + n by omega]
    exact (fix_succ hf (values i)).trans ((turn (Y n f) i hf).trans (ih (i + 1)))

end Term

end Lampi
