import Lampi.Proofs.Agreement
import Lampi.Proofs.ChurchRosser
import Lampi.Proofs.Laws
import Lampi.Proofs.Race
import Lampi.Proofs.Safety

/-!
# The theorems

These are the statements that `docs/semantics.md` lists as proved. They use only the definitions in this folder,
and nothing from `Proofs/` but the program `race`. `Examples.lean` applies each to a program that meets its conditions.
-/

namespace Lampi.Theorems

open Config Term

/-! ## The pure calculus -/

theorem church_rosser {t a b : Term} (left : t ⟶β* a) (right : t ⟶β* b) : ∃ u, a ⟶β* u ∧ b ⟶β* u :=
  beta_confluent left right

/-! ## The CEK machine agrees with reduction -/

/-- They reach the same configurations, they end in the same ones, and one can run for ever only if the other can. -/
theorem adequacy (oracle : Oracle) (program : Term) :
    let machine : Machine := start oracle program
    let reduction : Reduction := start oracle program
    (∀ r, reduction ⟶* r ↔ ∃ m, machine ⟶* m ∧ Machine.readBack m = r) ∧
    (∀ r, reduction.EndsIn r ↔ ∃ m, machine.EndsIn m ∧ Machine.readBack m = r) ∧
    (reduction.Terminates ↔ machine.Terminates) := by
  simp only [← Machine.readBack_start]
  exact ⟨fun _ => Machine.reaches_iff, fun _ => Machine.endsIn_iff, Machine.terminates_iff⟩

/-! ## Types -/

theorem preservation {c d : Reduction} {Δ : HeapTyping} {τ : Ty} (typed : c.HasType Δ τ) (step : c ⟶ d) :
    ∃ Δ' : HeapTyping, Δ'.Extends Δ ∧ d.HasType Δ' τ :=
  typed.step step

theorem progress {c : Reduction} {Δ : HeapTyping} {τ : Ty} (typed : c.HasType Δ τ) : c.Progresses :=
  typed.progresses

/-- On any schedule and for any answers, a well-typed program keeps its type, and none of its processes is stuck. -/
theorem type_safety {program : Term} {τ : Ty} (typed : program.HasType τ) (oracle : Oracle) {c : Reduction}
    (steps : start oracle program ⟶* c) : c.Progresses ∧ ∃ Δ, c.HasType Δ τ :=
  have ⟨Δ, still⟩ := (Reduction.start_typed typed oracle).steps steps
  ⟨still.progresses, Δ, still⟩

/-! ## The laws of `Y_n` -/

theorem y_zero {f v : Term} (hf : f.isValue) (hv : v.isValue) : app (Y 0 f) v ≃ v :=
  fix_zero hf hv

theorem y_unfold {f v : Term} (hf : f.isValue) (hv : v.isValue) (n : Nat) :
    app (Y (n + 1) f) v ≃ app (app f (Y n f)) v :=
  fix_succ hf hv

/-- If each turn goes on with the next of a sequence of values, `Y_n` takes exactly `n` turns. -/
theorem y_turns {f : Term} {v : Nat → Term} (hf : f.isValue) (hv : ∀ i, (v i).isValue)
    (turn : ∀ again i, again.isValue → app (app f again) (v i) ≃ app again (v (i + 1))) (n : Nat) :
    app (Y n f) (v 0) ≃ v n := by
  simpa using fix_iterates hf hv turn n 0

/-! The rest hold for any engine, and so for reduction and for the machine. -/

variable {V S K : Type} [Engine V S K] [Values V] {c d e f : Config V S K} {accesses others : List Access}

/-! ## Cost -/

theorem cost_never_falls (steps : c ⟶* d) : c.world.cost ≤ d.world.cost :=
  cost_le steps

/-- Only a call changes the cost, and it adds what the oracle charges, whether or not it fails. -/
theorem cost_of_step (step : c ⟶ d) : d.world.cost = c.world.cost ∨ ∃ p question next,
    c.main.requestOf p = some (.ask question, next) ∧
    d.world.cost = c.world.cost + (c.world.oracle p (c.world.calls p) question).cost :=
  step.cost

/-! ## Concurrency. The conditions of the first three are on the accesses of one complete run. -/

theorem pair_confluence (run : Run c accesses f) (complete : f.Final)
    (cells : StoreIndependent accesses) (channels : NoSharedChannel accesses) : c.AlwaysEndsIn f :=
  run.alwaysEndsIn complete ⟨cells, channels.pointToPoint⟩

theorem determinacy (run : Run c accesses f) (complete : f.Final)
    (cells : StoreIndependent accesses) (channels : PointToPoint accesses) : c.AlwaysEndsIn f :=
  run.alwaysEndsIn complete ⟨cells, channels⟩

/-- A race shows on every complete run, or on no run at all. -/
theorem races_show (run : Run c accesses f) (complete : f.Final) (independent : Independent accesses)
    (other : Run c others d) : Independent others :=
  run.others_independent complete independent other

/-- This one also covers programs that never end. -/
theorem confluence (independent : ∀ accesses g, Run c accesses g → Independent accesses)
    (left : c ⟶* d) (right : c ⟶* e) : ∃ g, d ⟶* g ∧ e ⟶* g :=
  confluent_of_independent independent left right

/-- The branches of `let x = ref 0 in (write x 1 | read x)` never write the same cell, and yet it has two results. -/
theorem disjoint_writes_are_not_enough : race.HasType (.pair .unit .num) ∧ ∃ oracle,
    let c : Reduction := start oracle race
    (∀ accesses d, Run c accesses d → DisjointWrites accesses ∧ NoSharedChannel accesses) ∧
    ∃ f g, c.EndsIn f ∧ c.EndsIn g ∧ f.main.result ≠ g.main.result :=
  have ⟨f, ends, zero⟩ := Race.gives 0 (.inl rfl)
  have ⟨g, ends', one⟩ := Race.gives 1 (.inr rfl)
  ⟨Race.typed, _, fun _ _ => Race.disjoint, f, g, ends, ends', by simp [zero, one]⟩

/-! ## The executable lists exactly the endings -/

theorem endings_are_exact {fuel : Nat} {found : List (Config V S K)} (h : c.endings fuel = some found) :
    f ∈ found ↔ c.EndsIn f :=
  mem_endings h

end Lampi.Theorems
