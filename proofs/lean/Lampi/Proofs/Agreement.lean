import Lampi.Proofs.Heaps
import Lampi.Proofs.Rules
import Lampi.Proofs.Trees

/-!
# The machine agrees with reduction

A configuration is settled when no process has bookkeeping to do. Every configuration can settle, without a change to
what it reads back as, and the steps of a settled one are exactly those of reduction.
-/

namespace Lampi.Machine

open Config

@[simp] private theorem machine_next (s : State) : Engine.next s = next s := rfl
@[simp] private theorem machine_resume (κ : Kont) (r : Result Value) : Engine.resume κ r = resume κ r := rfl

/-! ## The world -/

theorem get_readHeap (heap : Heap Value) (name : Name) : (readHeap heap).get name = (heap.get name).map readItem := by
  simp [Heap.get, readHeap]

theorem readHeap_update (heap : Heap Value) (p : Pid) (items : List (Item Value)) :
    readHeap (update heap p items) = update (readHeap heap) p (items.map readItem) := by
  funext q; simp only [readHeap, update]; split <;> rfl

theorem use_readItem (item : Item Value) (how : Use Value) :
    (readItem item).use (readUse how) = (item.use how).map fun (r, after) => (r.map Value.term, readItem after) := by
  rcases item with _ | ⟨capacity, _ | _, _ | _⟩ <;> cases how <;>
    simp [readItem, readUse, Item.use, Result.map, Result.unit, Values.const, Value.term]

theorem perform_readWorld (w : World Value) (p : Pid) (action : Action Value) :
    (readWorld w).perform p (readAction action) =
      (w.perform p action).map fun (r, after) => (r.map Value.term, readWorld after) := by
  cases action with
  | skip => rfl
  | new =>
    simp [World.perform, readAction, readWorld, Heap.push, Heap.fresh, readHeap_update, Result.map, Values.const,
      Value.term, readHeap]
  | ask question =>
    cases answer : (w.oracle p (w.calls p) question).result <;>
      simp [World.perform, readAction, readWorld, answer, Result.map, Values.const, Value.term]
  | use name how =>
    simp only [World.perform, readAction, readWorld, get_readHeap]
    cases w.heap.get name with
    | none => rfl
    | some item => cases used : item.use how <;> simp [use_readItem, used, Heap.set, readHeap_update, readHeap]

theorem isRendezvous_readHeap (heap : Heap Value) (name : Name) :
    (readHeap heap).isRendezvous name ↔ heap.isRendezvous name := by
  simp only [Heap.isRendezvous_iff, get_readHeap]
  rcases heap.get name with _ | _ | _ <;> simp [readItem]

/-! ## The tree -/

abbrev Tree := Proc State Kont

def weight : Tree → Nat
  | .run _ s => s.weight
  | .wait _ _ left right => weight left + weight right

def Settled : Tree → Prop
  | .run _ s => s.Exact
  | .wait _ _ left right => Settled left ∧ Settled right

variable {P Q : Tree} {p : Pid}

theorem find_readProc (P : Tree) (p : Pid) : (readProc P).find p = (P.find p).map readProc := by
  fun_induction Proc.find P p <;> simp_all [readProc, Proc.find]

theorem readProc_set (P Q : Tree) (p : Pid) : readProc (P.set p Q) = (readProc P).set p (readProc Q) := by
  fun_induction Proc.set P p Q <;> simp_all [readProc, Proc.set]

theorem Settled.find (h : Settled P) (found : P.find p = some Q) : Settled Q := by
  fun_induction Proc.find P p <;> simp_all [Settled]

theorem Settled.result (h : Settled P) : (readProc P).result = P.result.map (Result.map Value.term) := by
  cases P with
  | wait => rfl
  | run n s => cases rule : next s <;> simp_all [Settled, State.Exact, readProc, Proc.result, readNext]

theorem Settled.failure (h : Settled P) : (readProc P).failure = P.failure := by
  simp only [Proc.failure, h.result]
  rcases P.result with _ | _ | _ <;> rfl

theorem Settled.release (h : Settled P) : (readProc P).release = P.release.map readProc := by
  induction P with
  | run => rfl
  | wait n κ left right ihl ihr =>
    simp only [readProc, Proc.release, ihl h.1, ihr h.2, h.1.failure, h.2.failure]
    cases left.release <;> cases right.release <;> cases left.failure.or right.failure <;> rfl

theorem settled_of_result {result : Result Value} (h : P.result = some result) : Settled P := by
  cases P with
  | wait => cases h
  | run n s => exact s.busy_or_exact.resolve_left fun ⟨_, rule, _⟩ => by simp [Proc.result, rule] at h

/-- A request of the machine, and the one that it reads back as. -/
inductive Alike : Option (Action Value × (Result Value → Tree)) →
    Option (Action Term × (Result Term → Proc Term Context)) → Prop
  | none : Alike none none
  | some {action k k'} :
    (∀ r, k' (r.map Value.term) = readProc (k r)) → Alike (some (action, k)) (some (readAction action, k'))

theorem Settled.request (h : Settled P) : Alike P.request (readProc P).request := by
  cases P with
  | run n s =>
    have exact : Reduction.next s.term = readNext (next s) := h
    simp only [readProc, Proc.request, machine_next, engine_next, exact]
    cases next s with
    | done | stuck => exact .none
    | step | fork => exact .some (action := .skip) fun _ => rfl
    | act => exact .some fun _ => by simp [readProc, resume_term]
  | wait n κ left right =>
    simp only [readProc, Proc.request, h.1.result, h.2.result]
    rcases left.result with _ | _ | _ <;> rcases right.result with _ | _ | _ <;>
      first | exact .none | exact .some (action := .skip) fun _ => rfl

/-- The process `p` has bookkeeping to do, which turns the tree into `after`. -/
def Busy (P : Tree) (p : Pid) (after : Tree) : Prop :=
  ∃ Q, P.requestOf p = some (.skip, fun _ => Q) ∧ after = P.set p Q ∧
    readProc after = readProc P ∧ weight after < weight P

theorem busy_of_find {n : Nat} {s : State} (found : P.find p = some (.run n s)) (busy : s.Busy) :
    ∃ after, Busy P p after := by
  obtain ⟨s', rule, same, lighter⟩ := busy
  refine ⟨_, .run n s', by simp [Proc.requestOf, found, Proc.request, rule], rfl, ?_⟩
  fun_induction Proc.find P p <;> simp_all [Proc.set, readProc, weight]

theorem settled_or_busy (P : Tree) : Settled P ∨ ∃ p after, Busy P p after := by
  suffices Settled P ∨ ∃ p n s, P.find p = some (.run n s) ∧ s.Busy from
    this.imp_right fun ⟨p, _, _, found, busy⟩ => ⟨p, busy_of_find found busy⟩
  induction P with
  | run n s => exact s.busy_or_exact.symm.imp_right fun busy => ⟨[], n, s, rfl, busy⟩
  | wait n κ left right ihl ihr =>
    obtain hl | ⟨p, busy⟩ := ihl
    · obtain hr | ⟨p, busy⟩ := ihr
      · exact .inl ⟨hl, hr⟩
      · exact .inr ⟨(n, .right) :: p, by simpa [Proc.find] using busy⟩
    · exact .inr ⟨(n, .left) :: p, by simpa [Proc.find] using busy⟩

def AlikeAt (P : Tree) (p : Pid) : Prop := Alike (P.requestOf p) ((readProc P).requestOf p)

theorem Settled.alikeAt (h : Settled P) (p : Pid) : AlikeAt P p := by
  simp only [AlikeAt, Proc.requestOf, find_readProc]
  cases found : P.find p with
  | none => exact .none
  | some Q => exact (h.find found).request

theorem alikeAt_or_busy (requested : (P.requestOf p).isSome) : AlikeAt P p ∨ ∃ after, Busy P p after := by
  simp only [AlikeAt, Proc.requestOf, find_readProc] at requested ⊢
  match found : P.find p with
  | none => exact .inl .none
  | some (.run n s) => exact s.busy_or_exact.symm.imp (Settled.request (P := .run n s)) (busy_of_find found)
  | some (.wait n κ left right) =>
    simp only [found, Option.bind_some, Proc.request] at requested
    split at requested
    next hl hr => exact .inl (Settled.request (P := .wait ..) ⟨settled_of_result hl, settled_of_result hr⟩)
    next => cases requested

/-! ## Steps -/

variable {c d : Machine} {e : Reduction}

theorem move_alone (h : AlikeAt c.main p) : c.readBack.move (.alone p) = (c.move (.alone p)).map readBack := by
  simp only [AlikeAt, move, readBack] at h ⊢
  generalize c.main.requestOf p = ours, (readProc c.main).requestOf p = theirs at h
  cases h with
  | none => rfl
  | @some action k k' same =>
    cases performed : c.world.perform p action <;> simp [perform_readWorld, performed, same, readProc_set, readBack]

theorem move_meet {q : Pid} (hp : AlikeAt c.main p) (hq : AlikeAt c.main q) :
    c.readBack.move (.meet p q) = (c.move (.meet p q)).map readBack := by
  simp only [AlikeAt, move, readBack] at hp hq ⊢
  generalize c.main.requestOf p = ours, (readProc c.main).requestOf p = theirs at hp
  generalize c.main.requestOf q = ours', (readProc c.main).requestOf q = theirs' at hq
  cases hp with
  | none => rfl
  | @some a _ _ sent =>
    rcases a with _ | _ | ⟨_, _ | _ | value | _ | _⟩ | _ <;> try rfl
    cases hq with
    | none => rfl
    | @some b _ _ received =>
      rcases b with _ | _ | ⟨_, _ | _⟩ | _ <;> try rfl
      simp [readAction, readUse, readWorld, isRendezvous_readHeap, readBack, readProc_set, ← sent, ← received,
        Result.map, Result.unit, Values.const, Value.term]

theorem Settled.successors (h : Settled c.main) : c.readBack.successors = c.successors.map readBack := by
  have pids (P : Tree) : (readProc P).pids = P.pids := by induction P <;> simp_all [readProc, Proc.pids]
  have moved : c.readBack.move = fun m => (c.move m).map readBack :=
    funext fun | .alone p => move_alone (h.alikeAt p) | .meet p q => move_meet (h.alikeAt p) (h.alikeAt q)
  have moves : c.readBack.moves = c.moves := by simp [Config.moves, readBack, pids]
  simp only [Config.successors, moved, moves, ← List.map_filterMap]
  cases c.moves.filterMap c.move with
  | cons => rfl
  | nil => simp only [readBack, h.release]; cases c.main.release <;> rfl

theorem Busy.moves {after : Tree} (h : Busy c.main p after) : c.Moves (.alone p) ⟨after, c.world⟩ := by
  obtain ⟨Q, request, rfl, _⟩ := h
  exact .alone request rfl

theorem settled_of_still (still : c.Still) : Settled c.main :=
  (settled_or_busy c.main).resolve_right fun ⟨_, _, busy⟩ => still _ _ busy.moves

/-- A step of the machine is a step of reduction, or else bookkeeping. -/
theorem step_sound (step : c ⟶ d) :
    c.readBack ⟶ d.readBack ∨ (d.readBack = c.readBack ∧ weight d.main < weight c.main) := by
  have exact {m} (h : c.Moves m d) (same : c.readBack.move m = (c.move m).map readBack) : c.readBack ⟶ d.readBack :=
    (move_iff.mp (by rw [same, move_iff.mpr h]; rfl)).step (m := m)
  obtain ⟨m, moves⟩ | ⟨still, _⟩ := step_iff.mp step
  · cases id moves with
    | @alone p _ _ _ _ request performed =>
      obtain alike | ⟨_, Q, request', rfl, same, lighter⟩ := alikeAt_or_busy (P := c.main) (p := p) (by simp [request])
      · exact .inl (exact moves (move_alone alike))
      · cases request.symm.trans request'
        cases performed
        exact .inr ⟨by simp [readBack, same], lighter⟩
    | meet sender receiver =>
      have alike {p name how k} (request : c.main.requestOf p = some (.use name how, k)) : AlikeAt c.main p :=
        (alikeAt_or_busy (by simp [request])).resolve_right fun ⟨_, _, other, _⟩ => by cases request.symm.trans other
      exact .inl (exact moves (move_meet (alike sender) (alike receiver)))
  · exact .inl (by rw [Step, (settled_of_still still).successors]; exact List.mem_map_of_mem step)

theorem settle (c : Machine) : ∃ d : Machine, c ⟶* d ∧ Settled d.main ∧ d.readBack = c.readBack := by
  induction size : weight c.main using Nat.strongRecOn generalizing c with
  | _ n ih =>
    obtain settled | ⟨p, after, busy⟩ := settled_or_busy c.main
    · exact ⟨c, .refl c, settled, rfl⟩
    · have ⟨_, _, _, same, lighter⟩ := busy
      obtain ⟨d, steps, settled, equal⟩ := ih _ (size ▸ lighter) ⟨after, c.world⟩ rfl
      exact ⟨d, .head busy.moves.step steps, settled, by rw [equal]; simp [readBack, same]⟩

/-- A step of reduction is one step of the machine, after some bookkeeping. -/
theorem step_complete (step : c.readBack ⟶ e) : ∃ settled d : Machine, c ⟶* settled ∧ settled ⟶ d ∧ d.readBack = e := by
  obtain ⟨s, steps, settled, same⟩ := settle c
  rw [← same, Step, settled.successors] at step
  obtain ⟨d, following, equal⟩ := List.mem_map.mp step
  exact ⟨s, d, steps, following, equal⟩

/-! ## Runs -/

theorem reaches_iff : c.readBack ⟶* e ↔ ∃ d : Machine, c ⟶* d ∧ d.readBack = e := by
  constructor
  · generalize same : c.readBack = r
    intro steps
    induction steps generalizing c with
    | refl => exact ⟨c, .refl c, same⟩
    | head step _ ih =>
      obtain ⟨s, d, before, step, same⟩ := step_complete (same ▸ step)
      obtain ⟨f, after, same⟩ := ih same
      exact ⟨f, before.trans (.head step after), same⟩
  · rintro ⟨d, steps, rfl⟩
    exact steps.map readBack fun step => (step_sound step).elim .one fun same => same.1 ▸ .refl _

theorem endsIn_iff : c.readBack.EndsIn e ↔ ∃ d : Machine, c.EndsIn d ∧ d.readBack = e := by
  constructor
  · rintro ⟨reduced, final⟩
    obtain ⟨d, steps, rfl⟩ := reaches_iff.mp reduced
    obtain ⟨s, more, settled, same⟩ := settle d
    exact ⟨s, ⟨steps.trans more, by simpa [Final, ← same, settled.successors] using final⟩, same⟩
  · rintro ⟨d, ⟨steps, final⟩, rfl⟩
    have settled := settled_of_still fun _ _ moves => final_iff.mp final _ moves.step
    exact ⟨reaches_iff.mpr ⟨d, steps, rfl⟩, by simpa [Final, settled.successors] using final⟩

theorem terminates_iff : c.readBack.Terminates ↔ c.Terminates := by
  constructor
  · generalize same : c.readBack = r
    intro ends
    induction ends generalizing c with
    | intro r _ later =>
      induction size : weight c.main using Nat.strongRecOn generalizing c with
      | _ n lighter =>
        refine ⟨_, fun d step => ?_⟩
        obtain reduces | ⟨equal, less⟩ := step_sound step
        · exact later _ (same ▸ reduces) rfl
        · exact lighter _ (size ▸ less) (equal.trans same) rfl
  · intro ends
    suffices ∀ d : Machine, c ⟶* d → d.readBack.Terminates from this c (.refl c)
    induction ends with
    | intro c _ later =>
      intro d steps
      refine ⟨_, fun e reduces => ?_⟩
      obtain ⟨s, f, before, step, rfl⟩ := step_complete reduces
      cases steps.trans before with
      | refl => exact later f step f (.refl f)
      | head first rest => exact later _ first f (rest.trans (.one step))

theorem readBack_start (oracle : Oracle) (program : Term) : readBack (start oracle program) = start oracle program := by
  simp [readBack, start, readProc, Engine.start, State.term, plug, substitution, readWorld]
  rfl

end Lampi.Machine
