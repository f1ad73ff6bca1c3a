import Lampi.Independence
import Lampi.Proofs.Substitution

/-!
# The tree of processes, and what a step is

Two processes that both have a request are parallel, and replacing one leaves the other alone.
-/

namespace Lampi

variable {V S K : Type}

theorem parallel_comm : ∀ p q : Pid, parallel p q = parallel q p
  | [], [] | [], _ :: _ | _ :: _, [] => by simp [parallel]
  | (m, s) :: p, (n, t) :: q => by simp only [parallel, parallel_comm p q]; grind

theorem parallel_symm {p q : Pid} (h : parallel p q) : parallel q p := parallel_comm p q ▸ h

namespace Proc

theorem mem_pids {P : Proc S K} {p : Pid} : p ∈ P.pids ↔ (P.find p).isSome := by
  fun_induction find P p
  case case1 P => cases P <;> simp [pids]
  all_goals simp_all [pids] <;> grind

theorem find_set_same {P X Q : Proc S K} {p : Pid} (h : P.find p = some Q) : (P.set p X).find p = some X := by
  fun_induction find P p <;> simp_all [set, find]

theorem set_set (P X Y : Proc S K) (p : Pid) : (P.set p X).set p Y = P.set p Y := by
  fun_induction set P p X <;> simp_all [set]

theorem find_set {P X : Proc S K} {p q : Pid} (h : parallel p q) : (P.set p X).find q = P.find q := by
  fun_induction parallel p q generalizing P
  case case1 m s p n t q ih => cases P <;> cases s <;> cases t <;> simp_all [set, find]
  case case2 => simp at h

theorem set_comm {P X Y : Proc S K} {p q : Pid} (h : parallel p q) : (P.set p X).set q Y = (P.set q Y).set p X := by
  fun_induction parallel p q generalizing P
  case case1 m s p n t q ih => cases P <;> cases s <;> cases t <;> simp_all [set]
  case case2 => simp at h

variable [Engine V S K] [Values V]

theorem requestOf_set {P X : Proc S K} {p q : Pid} (h : parallel p q) : (P.set p X).requestOf q = P.requestOf q := by
  simp [requestOf, find_set h]

@[simp] theorem requestOf_nil (P : Proc S K) : P.requestOf [] = P.request := by simp [requestOf, find]

@[simp] theorem requestOf_run (n : Nat) (s : S) (x : Nat × Side) (p : Pid) :
    (run n s : Proc S K).requestOf (x :: p) = none := rfl

@[simp] theorem requestOf_left (n m : Nat) (k : K) (l r : Proc S K) (p : Pid) :
    (wait n k l r).requestOf ((m, .left) :: p) = if m = n then l.requestOf p else none := by
  simp only [requestOf, find]; split <;> rfl

@[simp] theorem requestOf_right (n m : Nat) (k : K) (l r : Proc S K) (p : Pid) :
    (wait n k l r).requestOf ((m, .right) :: p) = if m = n then r.requestOf p else none := by
  simp only [requestOf, find]; split <;> rfl

theorem mem_pids_of_request {P : Proc S K} {p : Pid} (h : (P.requestOf p).isSome) : p ∈ P.pids := by
  rw [mem_pids]
  cases found : P.find p <;> simp_all [requestOf]

theorem requestOf_of_result {P : Proc S K} {result : Result V} (h : P.result = some result) (p : Pid) :
    P.requestOf p = none := by
  cases P with
  | wait => simp [Proc.result] at h
  | run n s =>
    cases p with
    | cons => rfl
    | nil => cases next : Engine.next s <;> simp_all [Proc.result, request]

/-- A process that has a request has no branch that has one. -/
theorem requestOf_below {P : Proc S K} (h : P.request.isSome) (x : Nat × Side) (p : Pid) :
    P.requestOf (x :: p) = none := by
  cases P with
  | run => rfl
  | wait n k l r =>
    simp only [request] at h
    split at h
    next left right => obtain ⟨m, _ | _⟩ := x <;> simp [requestOf_of_result left, requestOf_of_result right]
    next => simp at h

theorem parallel_of_requests {P : Proc S K} {p q : Pid} (hp : (P.requestOf p).isSome) (hq : (P.requestOf q).isSome)
    (different : p ≠ q) : parallel p q := by
  induction p generalizing P q with
  | nil =>
    cases q with
    | nil => contradiction
    | cons x q => simp [requestOf_below (by simpa using hp)] at hq
  | cons x p ih =>
    cases q with
    | nil => simp [requestOf_below (by simpa using hq)] at hp
    | cons y q =>
      cases P with
      | run => simp at hp
      | wait n k l r =>
        obtain ⟨m, _ | _⟩ := x <;> obtain ⟨m', _ | _⟩ := y <;> simp [parallel] at hp hq ⊢ <;> grind

end Proc

namespace Config

variable [Engine V S K] [Values V] {c d : Config V S K}

/-- `move`, as a relation that a proof can take apart. -/
inductive Moves (c : Config V S K) : Move → Config V S K → Prop
  | alone {p action next result world} :
    c.main.requestOf p = some (action, next) → c.world.perform p action = some (result, world) →
    Moves c (.alone p) ⟨c.main.set p (next result), world⟩
  | meet {p q name value sent received} :
    c.main.requestOf p = some (.use name (.send value), sent) →
    c.main.requestOf q = some (.use name .receive, received) →
    c.world.heap.get name = some (.channel 0 [] false) →
    Moves c (.meet p q) ⟨(c.main.set p (sent .unit)).set q (received (.ok value)), c.world⟩

omit [Values V] in
theorem _root_.Lampi.Heap.isRendezvous_iff {heap : Heap V} {name : Name} :
    heap.isRendezvous name ↔ heap.get name = some (.channel 0 [] false) := by
  unfold Heap.isRendezvous
  split <;> simp_all

theorem move_iff {m : Move} : c.move m = some d ↔ c.Moves m d := by
  constructor
  · intro h
    cases m with
    | alone p =>
      simp only [move, Option.bind_eq_bind, Option.bind_eq_some_iff, Option.some.injEq] at h
      obtain ⟨_, request, _, performed, rfl⟩ := h
      exact .alone request performed
    | meet p q =>
      simp only [move] at h
      split at h <;> simp [Heap.isRendezvous_iff] at h
      next sender receiver =>
        obtain ⟨⟨rfl, channel⟩, rfl⟩ := h
        exact .meet sender receiver channel
  · rintro (_ | _) <;> simp [move, Heap.isRendezvous_iff, *]

theorem mem_moves {m : Move} (h : c.Moves m d) : m ∈ c.moves := by
  cases h with
  | @alone p => simpa [moves] using Proc.mem_pids_of_request (P := c.main) (p := p) (by simp [*])
  | @meet p q =>
    have := Proc.mem_pids_of_request (P := c.main) (p := p) (by simp [*])
    have := Proc.mem_pids_of_request (P := c.main) (p := q) (by simp [*])
    simp [moves]; grind

/-- No process can move. -/
def Still (c : Config V S K) : Prop := ∀ m d, ¬ c.Moves m d

theorem step_iff :
    c ⟶ d ↔ (∃ m, c.Moves m d) ∨ (c.Still ∧ ∃ main, c.main.release = some main ∧ d = ⟨main, c.world⟩) := by
  have member (d) : d ∈ c.moves.filterMap c.move ↔ ∃ m, c.Moves m d := by
    simp only [List.mem_filterMap, move_iff]
    exact ⟨fun ⟨m, _, h⟩ => ⟨m, h⟩, fun ⟨m, h⟩ => ⟨m, mem_moves h, h⟩⟩
  unfold Step successors
  split
  next empty =>
    have still : c.Still := fun m d h => by simpa [empty] using (member d).mpr ⟨m, h⟩
    cases c.main.release <;> simp [still, still _ _]
  next nonempty =>
    obtain ⟨e, some⟩ := List.exists_mem_of_ne_nil _ nonempty
    obtain ⟨m, moves⟩ := (member e).mp some
    have : ¬ c.Still := fun still => still m e moves
    simp [member, this]

theorem Moves.step {m : Move} (h : c.Moves m d) : c ⟶ d := step_iff.mpr (.inl ⟨m, h⟩)

theorem final_iff : c.Final ↔ ∀ d, ¬ c ⟶ d := by
  simp [Final, Step, List.eq_nil_iff_forall_not_mem]

theorem Final.eq_of_steps (final : c.Final) (h : c ⟶* d) : d = c := by
  cases h with
  | refl => rfl
  | head step => exact absurd step (final_iff.mp final _)

theorem accessOf_eq_some {p : Pid} {a : Access} : c.accessOf p = some a ↔
    ∃ name how next, c.main.requestOf p = some (.use name how, next) ∧ a = ⟨p, how.mode, name⟩ := by
  unfold accessOf
  split <;> grind

theorem mem_accesses {a : Access} : a ∈ c.accesses ↔ c.accessOf a.who = some a := by
  simp only [accesses, List.mem_filterMap]
  constructor
  · rintro ⟨p, _, h⟩
    obtain ⟨_, _, _, _, rfl⟩ := accessOf_eq_some.mp h
    exact h
  · intro h
    obtain ⟨_, _, _, request, _⟩ := accessOf_eq_some.mp h
    exact ⟨a.who, Proc.mem_pids_of_request (by simp [request]), h⟩

end Config

end Lampi
