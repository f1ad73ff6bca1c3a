import Lampi.Proofs.Heaps
import Lampi.Proofs.Trees
import Lampi.Proofs.Types

/-! # Preservation and progress, for the world and the tree of processes -/

namespace Lampi

variable {Δ Δ' : HeapTyping} {α σ τ : Ty} {p : Pid} {result : Result Term} {item after : Item Term}

/-! ## The world -/

theorem Item.HasType.extend (h : item.HasType Δ α) (more : Δ'.Extends Δ) : item.HasType Δ' α := by
  cases h with
  | cell value => exact .cell (value.extend more)
  | channel each => exact .channel fun v mem => (each v mem).extend more

theorem Item.HasType.use {how : Use Term} (h : item.HasType Δ α) (use : how.HasType Δ α σ)
    (used : item.use how = some (result, after)) : result.HasType Δ σ ∧ after.HasType Δ α := by
  have unit : Result.HasType Δ .unit .unit := .const .unit
  cases h with
  | cell value => cases use <;> cases used <;> exact ⟨‹_›, .cell ‹_›⟩
  | @channel capacity buffer closed _ each =>
    cases use with
    | close => cases closed <;> cases buffer <;> cases used <;> exact ⟨unit, .channel each⟩
    | send value =>
      cases closed <;> simp [Item.use] at used
      · obtain ⟨_, rfl, rfl⟩ := used; exact ⟨unit, .channel (by grind)⟩
      · obtain ⟨rfl, rfl⟩ := used; exact ⟨trivial, .channel each⟩
    | receive =>
      cases buffer with
      | nil => cases closed <;> cases used; exact ⟨trivial, .channel each⟩
      | cons => cases closed <;> cases used <;> exact ⟨each _ (.head _), .channel fun v mem => each v (.tail _ mem)⟩

theorem Heap.HasType.push {heap : Heap Term} (h : heap.HasType Δ) (new : item.HasType Δ α) (p : Pid) :
    ∃ Δ' : HeapTyping, Δ'.Extends Δ ∧ (heap.push p item).HasType Δ' ∧ Δ' (heap.fresh p) = some α := by
  let Δ' : HeapTyping := fun name => if name = heap.fresh p then some α else Δ name
  have more : Δ'.Extends Δ := fun name β typed => by
    obtain ⟨_, found, _⟩ := h name β typed
    have : name ≠ heap.fresh p := by rintro rfl; simp [Heap.get_fresh] at found
    simp [Δ', this, typed]
  refine ⟨Δ', more, fun name β typed => ?_, if_pos rfl⟩
  by_cases fresh : name = heap.fresh p <;> simp only [Δ', fresh, if_true, if_false] at typed
  · exact ⟨item, fresh ▸ Heap.get_push_fresh, Option.some.inj typed ▸ new.extend more⟩
  · obtain ⟨old, found, fits⟩ := h name β typed
    exact ⟨old, Heap.get_push found, fits.extend more⟩

theorem World.perform_typed {w w' : World Term} {action : Action Term} (h : w.heap.HasType Δ)
    (typed : action.HasType Δ σ) (performed : w.perform p action = some (result, w')) :
    ∃ Δ' : HeapTyping, Δ'.Extends Δ ∧ w'.heap.HasType Δ' ∧ result.HasType Δ' σ := by
  cases typed with
  | skip => cases performed; exact ⟨Δ, .refl Δ, h, .const .unit⟩
  | ask =>
    cases performed
    refine ⟨Δ, .refl Δ, h, ?_⟩
    cases Answer.result _ with
    | ok => exact .const .num
    | failed => trivial
  | new typed =>
    cases performed
    obtain ⟨Δ', more, heap, fresh⟩ := h.push typed p
    exact ⟨Δ', more, heap, .const (by cases typed <;> constructor <;> exact fresh)⟩
  | @use name how α _ named use =>
    obtain ⟨item, after, found, used, rfl⟩ := World.perform_use.mp performed
    obtain ⟨_, found', fits⟩ := h name α named
    cases found.symm.trans found'
    obtain ⟨result, fits⟩ := fits.use use used
    refine ⟨Δ, .refl Δ, fun other β typed => ?_, result⟩
    by_cases same : name = other
    · subst same
      cases named.symm.trans typed
      exact ⟨after, Heap.get_set_same found, fits⟩
    · simpa [Heap.get_set_other same] using h other β typed

/-! ## The tree -/

namespace Proc

variable {P Q : Proc Term Context} {action : Action Term} {k : Result Term → Proc Term Context}

theorem result_typed (h : Typed Δ [] P.term τ) (ended : P.result = some result) : result.HasType Δ τ := by
  cases P with
  | wait => cases ended
  | run n t =>
    have := Reduction.next_typed (t := t) h
    cases rule : Reduction.next t <;> simp_all [Proc.result, Next.HasType]

theorem request_typed (h : Typed Δ [] P.term τ) (request : P.request = some (action, k)) :
    ∃ σ, action.HasType Δ σ ∧ ∀ {Δ' r}, HeapTyping.Extends Δ' Δ → Result.HasType Δ' σ r → Typed Δ' [] (k r).term τ := by
  cases P with
  | run n t =>
    have typed := Reduction.next_typed (t := t) h
    simp only [Proc.request, engine_next] at request
    cases rule : Reduction.next t <;> rw [rule] at typed request <;> cases request
    case run.act.refl =>
      obtain ⟨σ, action, takes⟩ := typed
      exact ⟨σ, action, Reduction.resume_typed takes⟩
    all_goals exact ⟨_, .skip, fun more _ => Typed.extend typed more⟩
  | wait n E left right =>
    obtain ⟨_, both, takes⟩ := Typed.unplug h
    cases both with | par hl hr =>
    simp only [Proc.request] at request
    split at request <;> cases request
    next a b ha hb =>
      refine ⟨_, .skip, fun more _ => Reduction.resume_typed takes more ?_⟩
      have first := result_typed (hl.extend more) ha
      have second := result_typed (hr.extend more) hb
      cases a <;> cases b <;> first | trivial | exact .op2 .pair first second

theorem find_typed (h : Typed Δ [] P.term τ) (found : P.find p = some Q) :
    ∃ σ, Typed Δ [] Q.term σ ∧
      ∀ {Δ' X}, HeapTyping.Extends Δ' Δ → Typed Δ' [] (term X) σ → Typed Δ' [] (P.set p X).term τ := by
  fun_induction find P p generalizing τ <;> try cases found
  case case1 => exact ⟨τ, h, fun _ new => by simpa [set] using new⟩
  case case3 ih =>
    obtain ⟨_, both, takes⟩ := Typed.unplug h
    cases both with | par left right =>
    obtain ⟨σ, typed, put⟩ := ih left found
    exact ⟨σ, typed, fun more new => takes more (.par (put more new) (right.extend more))⟩
  case case5 ih =>
    obtain ⟨_, both, takes⟩ := Typed.unplug h
    cases both with | par left right =>
    obtain ⟨σ, typed, put⟩ := ih right found
    exact ⟨σ, typed, fun more new => takes more (.par (left.extend more) (put more new))⟩

theorem requestOf_typed (h : Typed Δ [] P.term τ) (request : P.requestOf p = some (action, k)) :
    ∃ σ, action.HasType Δ σ ∧
      ∀ {Δ' r}, HeapTyping.Extends Δ' Δ → Result.HasType Δ' σ r → Typed Δ' [] (P.set p (k r)).term τ := by
  obtain ⟨Q, found, request⟩ := Option.bind_eq_some_iff.mp request
  obtain ⟨_, typed, put⟩ := find_typed h found
  obtain ⟨σ, action, next⟩ := request_typed typed request
  exact ⟨σ, action, fun more result => put more (next more result)⟩

theorem release_typed (h : Typed Δ [] P.term τ) (released : P.release = some Q) : Typed Δ [] Q.term τ := by
  induction P generalizing Q τ with
  | run => cases released
  | wait n E left right ihl ihr =>
    obtain ⟨_, both, takes⟩ := Typed.unplug h
    cases both with | par hl hr =>
    unfold release at released
    split at released <;> cases released
    · exact takes.fill (.par (ihl hl ‹_›) hr)
    · exact takes.fill (.par hl (ihr hr ‹_›))
    · exact takes.fill .failure

end Proc

/-! ## Configurations -/

namespace Reduction

open Config

variable {c d : Reduction}

theorem HasType.step (h : c.HasType Δ τ) (step : c ⟶ d) : ∃ Δ' : HeapTyping, Δ'.Extends Δ ∧ d.HasType Δ' τ := by
  obtain ⟨heap, main⟩ := h
  obtain ⟨m, moves⟩ | ⟨_, _, released, rfl⟩ := step_iff.mp step
  · cases moves with
    | alone request performed =>
      obtain ⟨σ, action, next⟩ := Proc.requestOf_typed main request
      obtain ⟨Δ', more, heap, result⟩ := World.perform_typed heap action performed
      exact ⟨Δ', more, heap, next more result⟩
    | @meet p q _ _ sent _ sender receiver =>
      have apart := Proc.parallel_of_requests (P := c.main) (p := p) (q := q) (by simp [sender]) (by simp [receiver])
        (by rintro rfl; cases sender.symm.trans receiver)
      obtain ⟨_, _ | _ | ⟨name, _ | _ | value⟩, next⟩ := Proc.requestOf_typed main sender
      obtain ⟨_, _ | _ | ⟨name', ⟨⟩⟩, next⟩ :=
        Proc.requestOf_typed (next (r := .unit) (.refl Δ) (.const .unit)) ((Proc.requestOf_set apart).trans receiver)
      cases name.symm.trans name'
      exact ⟨Δ, .refl Δ, heap, next (.refl Δ) value⟩
  · exact ⟨Δ, .refl Δ, heap, Proc.release_typed main released⟩

theorem HasType.steps (h : c.HasType Δ τ) (steps : c ⟶* d) : ∃ Δ', d.HasType Δ' τ := by
  induction steps generalizing Δ with
  | refl => exact ⟨Δ, h⟩
  | head step _ ih =>
    obtain ⟨_, _, typed⟩ := h.step step
    exact ih typed

private theorem moves_or_waits {action : Action Term} {k} (heap : c.world.heap.HasType Δ) (typed : action.HasType Δ σ)
    (request : c.main.requestOf p = some (action, k)) : (∃ d, c.move (.alone p) = some d) ∨ c.WaitsOnChannel p := by
  cases typed with
  | use named use =>
    obtain ⟨_, found, _ | @⟨capacity, buffer, closed⟩⟩ := heap _ _ named
    · cases use <;> simp [move, request, World.perform, found, Item.use]
    · cases closed
      · cases use with
        | close => simp [move, request, World.perform, found, Item.use]
        | _ => exact .inr ⟨_, _, _, _, _, request, by simp, found⟩
      · cases use <;> cases buffer <;> simp [move, request, World.perform, found, Item.use]
  | _ => simp [move, request, World.perform]

theorem HasType.progresses (h : c.HasType Δ τ) : c.Progresses := by
  intro p n t found
  obtain ⟨_, typed, _⟩ := Proc.find_typed h.2 found
  match request : c.main.requestOf p with
  | some (action, k) =>
    obtain ⟨_, action, _⟩ := Proc.requestOf_typed h.2 request
    exact .inr (moves_or_waits h.1 action request)
  | none =>
    have := next_typed (t := t) typed
    cases rule : next t <;> simp_all [Proc.requestOf, Proc.request, Next.HasType]

theorem start_typed {program : Term} (h : program.HasType τ) (oracle : Oracle) :
    HasType (start oracle program) (fun _ => none) τ :=
  ⟨nofun, h⟩

end Reduction

end Lampi
