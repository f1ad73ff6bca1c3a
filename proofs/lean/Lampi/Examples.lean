import Lampi.Theorems

/-!
# An example of each theorem

Each shows that the conditions of a theorem can be met, and draws its conclusion. The kernel runs the programs.
-/

namespace Lampi.Examples

open Config Theorems

/-- The answer depends on the question and on how many came before it. A question of 0 fails. Each call costs 3. -/
def oracle : Oracle := fun _ earlier question =>
  ⟨if question = 0 then .failed "down" else .ok (question * 10 + earlier), 3⟩

def reduction (program : Term) : Reduction := start oracle program
def machine (program : Term) : Machine := start oracle program

def num (n : Int) : Term := .const (.num n)
def numbers (a b : Int) : Option (Result Term) := some (.ok (.pair (num a) (num b)))

section Programs
open Source

/-- Both branches read `k`, and each writes a cell of its own. A later fork uses those cells the other way round. -/
def workers : Term := term <|
  bind (ref 2) fun k => bind (ref 0) fun x => bind (ref 0) fun y =>
  (write x (ask (read k)) ∥ write y (read k + 1)) ;; (read y ∥ read x)

/-- The left branch makes a channel for the reply, and sends it to the right one, which asks a model twice. -/
def conversation : Term := term <|
  bind (nu 0) fun link =>
  bind (nu 1) (fun reply => send link reply ;; receive reply * 100 + receive reply) ∥
  bind (receive link) fun reply => send reply (ask 1) ;; send reply (ask 1) ;; 0

/-- A call fails while the other branch waits for its answer. The failure is held, released and caught. -/
def outage : Term := term <|
  bind (nu 0) fun c => attempt (send c (ask 0) ;; 1 ∥ receive c) fun _ => (ask 4 ∥ 0)

/-- Two senders on one channel. -/
def rivals : Term := term <|
  bind (nu 0) fun c => op1 .snd ((send c 1 ∥ send c 2) ∥ (op2 .pair (receive c) (receive c)))

/-- `\again n. again (n + 1)` -/
def count : Term := term <| lam fun again => lam fun n => app again (n + 1)

/-- `(\x. x x) ((\y. y) (\z. z))` -/
def twoRedexes : Term := term <| app (lam fun x => app x x) (app (lam fun y => y) (lam fun z => z))

end Programs

theorem church_rosser_example : ∃ a b, a ≠ b ∧ twoRedexes.reducts = [a, b] ∧ ∃ u, a ⟶β* u ∧ b ⟶β* u := by
  refine ⟨_, _, ?_, rfl, church_rosser (t := twoRedexes) (.one (.head _)) (.one (.tail _ (.head _)))⟩
  decide +kernel

/-- Reduction is run, and the theorem says that the machine can end in the same way. -/
theorem adequacy_example : ∃ m, (machine outage).EndsIn m ∧ (Machine.readBack m).main.result = numbers 40 0 := by
  obtain ⟨_, f, run, final, result⟩ := exists_run (reduction outage) fun _ f => f.main.result = numbers 40 0
  obtain ⟨m, ends, rfl⟩ := ((adequacy oracle outage).2.1 f).mp ⟨run.steps, final⟩
  exact ⟨m, ends, result⟩

theorem outage_typed : outage.HasType (.pair .num .num) :=
  .op2 .app
    (.lam (.attempt
      (.par (.op2 .app (.lam (.const .num)) (.op2 .send (.var rfl) (.op1 .ask (.const .num))))
        (.op1 .receive (.var rfl)))
      (.lam (.par (.op1 .ask (.const .num)) (.const .num)))))
    (.op1 .nu (.const .num))

theorem preservation_example : ∃ d Δ, reduction outage ⟶ d ∧ Reduction.HasType d Δ (.pair .num .num) := by
  obtain ⟨d, step⟩ := List.exists_mem_of_length_pos (l := (reduction outage).successors) (by decide +kernel)
  obtain ⟨Δ, _, typed⟩ := preservation (Reduction.start_typed outage_typed oracle) step
  exact ⟨d, Δ, step, typed⟩

theorem progress_example : (reduction outage).Progresses :=
  progress (Reduction.start_typed outage_typed oracle)

theorem type_safety_example {c : Reduction} (steps : reduction outage ⟶* c) : c.Progresses :=
  (type_safety outage_typed oracle steps).1

/-- Without types, a process can be stuck. -/
theorem untyped_is_stuck : ¬ (reduction (.app (num 1) (num 2))).Progresses := fun h => by
  obtain ⟨_, ⟨⟩⟩ | ⟨_, ⟨⟩⟩ | ⟨_, _, _, _, _, ⟨⟩, _⟩ := h [] 0 _ rfl

theorem y_zero_example : .app (.Y 0 count) (num 7) ≃ num 7 :=
  y_zero rfl rfl

theorem y_unfold_example : .app (.Y 3 count) (num 7) ≃ .app (.app count (.Y 2 count)) (num 7) :=
  y_unfold rfl rfl 2

theorem y_turns_example (n : Nat) : .app (.Y n count) (num 0) ≃ num n := by
  refine y_turns (v := fun i => num i) rfl (fun _ => rfl) (fun again i value => ?_) n
  let next (n : Term) : Term := .op2 (.prim .add) n (num 1)
  have given : .app (.app count again) (num i) ≃ .app (.lam (.app (again.rename (· + 1)) (next (.var 0)))) (num i) :=
    .of_rule rfl fun E => by simp only [Reduction.inside, value]; rfl
  have applied : .app (.lam (.app (again.rename (· + 1)) (next (.var 0)))) (num i) ≃ .app again (next (num i)) :=
    .of_rule rfl fun E => by
      simp [Reduction.inside, Reduction.binary, Term.isValue, Term.instantiate, Term.subst,
        Term.subst_rename, num, next]
  have added : .app again (next (num i)) ≃ .app again (num (i + 1)) :=
    .of_rule rfl fun E => by simp only [Reduction.inside, value]; rfl
  exact given.trans (applied.trans added)

/-- The call that fails is paid for too. -/
theorem cost_never_falls_example :
    ∃ f, reduction outage ⟶* f ∧ f.world.cost = 6 ∧ (reduction outage).world.cost ≤ f.world.cost :=
  have ⟨_, f, run, _, cost⟩ := exists_run (reduction outage) fun _ f => f.world.cost = 6
  ⟨f, run.steps, cost, cost_never_falls run.steps⟩

theorem cost_of_step_example {d : Reduction} (step : reduction (.op1 .ask (num 1)) ⟶ d) :
    d.world.cost = 0 ∨ d.world.cost = 3 :=
  (cost_of_step step).imp_right fun ⟨_, _, _, _, added⟩ => added

theorem pair_confluence_example : ∃ f, (reduction workers).AlwaysEndsIn f ∧ f.main.result = numbers 3 20 :=
  have ⟨_, f, run, final, cells, channels, result⟩ := exists_run (reduction workers) fun accesses f =>
    StoreIndependent accesses ∧ NoSharedChannel accesses ∧ f.main.result = numbers 3 20
  ⟨f, pair_confluence run final cells channels, result⟩

/-- These branches do share channels. This time it is the machine that runs. -/
theorem determinacy_example :
    ∃ f, (machine conversation).AlwaysEndsIn f ∧ (Machine.readBack f).main.result = numbers 1011 0 :=
  have ⟨_, f, run, final, cells, channels, _, result⟩ := exists_run (machine conversation) fun accesses f =>
    StoreIndependent accesses ∧ PointToPoint accesses ∧ ¬ NoSharedChannel accesses ∧
      (Machine.readBack f).main.result = numbers 1011 0
  ⟨f, determinacy run final cells channels, result⟩

theorem races_show_example (accesses : List Access) (d : Reduction) (other : Run (reduction outage) accesses d) :
    Independent accesses :=
  have ⟨_, _, run, final, independent⟩ := exists_run (reduction outage) fun accesses _ => Independent accesses
  races_show run final independent other

theorem confluence_example {d e : Reduction} (left : reduction outage ⟶* d) (right : reduction outage ⟶* e) :
    ∃ g, d ⟶* g ∧ e ⟶* g :=
  confluence races_show_example left right

/-- With two senders there are two endings, so determinacy needs its condition on channels. -/
theorem endings_are_exact_example :
    (∃ f, (reduction rivals).EndsIn f ∧ f.main.result = numbers 1 2) ∧
    (∃ f, (reduction rivals).EndsIn f ∧ f.main.result = numbers 2 1) :=
  ⟨exists_ending (fuel := 100) (by decide +kernel), exists_ending (fuel := 100) (by decide +kernel)⟩

end Lampi.Examples
