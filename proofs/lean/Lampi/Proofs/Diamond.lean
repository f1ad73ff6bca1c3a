import Lampi.Proofs.Heaps
import Lampi.Proofs.Trees

/-!
# The diamond

Two moves that can both be made, and whose accesses do not clash, are made by different processes. Neither disables
the other, and both orders lead to the very same configuration, since fresh names do not depend on the schedule.
-/

namespace Lampi

def Move.pids : Move → List Pid
  | .alone p => [p]
  | .meet p q => [p, q]

/-- No process of the one move is related to a process of the other. -/
def Move.Parallel (m n : Move) : Prop := ∀ p ∈ m.pids, ∀ q ∈ n.pids, parallel p q

namespace Config

variable {V S K : Type} [Engine V S K] [Values V] {c d e f : Config V S K} {m n : Move} {p q : Pid}

/-- The requests of different processes in the two moves are compatible. -/
def Compatible (c : Config V S K) (m n : Move) : Prop :=
  ∀ p ∈ m.pids, ∀ q ∈ n.pids, ∀ {a k b l}, c.main.requestOf p = some (a, k) → c.main.requestOf q = some (b, l) →
    p ≠ q → a.Compatible b

theorem Compatible.symm (h : c.Compatible m n) : c.Compatible n m :=
  fun p hp q hq _ _ _ _ ha hb different => (h q hq p hp hb ha different.symm).symm

namespace Moves

theorem unique (h : c.Moves m d) (h' : c.Moves m e) : d = e :=
  Option.some.inj ((move_iff.mpr h).symm.trans (move_iff.mpr h'))

theorem requested (h : c.Moves m d) (hp : p ∈ m.pids) : (c.main.requestOf p).isSome := by
  cases h <;> grind [Move.pids]

/-- A move does not change the request of a parallel process. -/
theorem frame (h : c.Moves m d) (apart : ∀ p ∈ m.pids, parallel p q) : d.main.requestOf q = c.main.requestOf q := by
  cases h <;> simp_all [Move.pids, Proc.requestOf_set]

private theorem alone_not_meeting {r : Pid} (h : c.Moves (.alone r) d) (h' : c.Moves (.meet p q) e) :
    r ≠ p ∧ r ≠ q := by
  obtain ⟨request, performed⟩ := h
  obtain _ | ⟨sender, receiver, channel⟩ := h'
  constructor <;> rintro rfl
  · cases request.symm.trans sender
    simp [World.perform, channel, Item.use] at performed
  · cases request.symm.trans receiver
    simp [World.perform, channel, Item.use] at performed

theorem parallel (hm : c.Moves m d) (hn : c.Moves n e) (different : m ≠ n) (compatible : c.Compatible m n) :
    m.Parallel n := by
  intro r hr s hs
  apply Proc.parallel_of_requests (hm.requested hr) (hn.requested hs)
  match m, n with
  | .alone _, .alone _ => simp_all [Move.pids]
  | .alone _, .meet .. => have := alone_not_meeting hm hn; grind [Move.pids]
  | .meet .., .alone _ => have := alone_not_meeting hn hm; grind [Move.pids]
  | .meet p q, .meet p' q' =>
    obtain _ | ⟨sender, receiver, _⟩ := hm
    obtain _ | ⟨sender', receiver', _⟩ := hn
    have senders := compatible p (by simp [Move.pids]) p' (by simp [Move.pids]) sender sender'
    have receivers := compatible q (by simp [Move.pids]) q' (by simp [Move.pids]) receiver receiver'
    have : p ≠ p' := by
      rintro rfl
      cases sender.symm.trans sender'
      simpa [Use.mode, Mode.clashes] using receivers (by grind) _ _ _ rfl rfl
    have : q ≠ q' := by
      rintro rfl
      cases receiver.symm.trans receiver'
      simpa [Use.mode, Mode.clashes] using senders ‹_› _ _ _ rfl rfl
    have : p ≠ q' := by rintro rfl; cases sender.symm.trans receiver'
    have : q ≠ p' := by rintro rfl; cases receiver.symm.trans sender'
    grind [Move.pids]

private theorem alone_meet {r : Pid} (hm : c.Moves (.alone r) d) (hn : c.Moves (.meet p q) e)
    (compatible : c.Compatible (.alone r) (.meet p q)) : ∃ f, d.Moves (.meet p q) f ∧ e.Moves (.alone r) f := by
  have apart := hm.parallel hn nofun compatible
  have different := (alone_not_meeting hm hn).1
  simp [Move.Parallel, Move.pids] at apart
  obtain ⟨rp, rq⟩ := apart
  obtain ⟨request, performed⟩ := hm
  obtain _ | ⟨sender, receiver, channel⟩ := hn
  have kept := World.perform_keeps_rendezvous performed channel
    (compatible r (by simp [Move.pids]) p (by simp [Move.pids]) request sender different)
  simp [← move_iff, move, Proc.requestOf_set, Heap.isRendezvous_iff, parallel_symm rp, parallel_symm rq,
    Proc.set_comm rp, Proc.set_comm rq, *]

theorem diamond (hm : c.Moves m d) (hn : c.Moves n e) (different : m ≠ n) (compatible : c.Compatible m n) :
    ∃ f, d.Moves n f ∧ e.Moves m f := by
  have apart := hm.parallel hn different compatible
  match m, n with
  | .alone _, .meet .. => exact alone_meet hm hn compatible
  | .meet .., .alone _ => exact (alone_meet hn hm compatible.symm).imp fun _ => And.symm
  | .alone p, .alone q =>
    have pq : Lampi.parallel p q := by simpa [Move.Parallel, Move.pids] using apart
    have different : p ≠ q := by simpa using different
    obtain ⟨request, performed⟩ := hm
    obtain ⟨request', performed'⟩ := hn
    obtain ⟨w, first, second⟩ := World.perform_comm performed performed' different
      (compatible p (by simp [Move.pids]) q (by simp [Move.pids]) request request' different)
    simp [← move_iff, move, Proc.requestOf_set, parallel_symm pq, Proc.set_comm pq, *]
  | .meet p q, .meet p' q' =>
    simp [Move.Parallel, Move.pids] at apart
    obtain ⟨⟨pp, pq⟩, qp, qq⟩ := apart
    obtain _ | ⟨sender, receiver, channel⟩ := hm
    obtain _ | ⟨sender', receiver', channel'⟩ := hn
    simp [← move_iff, move, Proc.requestOf_set, Heap.isRendezvous_iff, parallel_symm pp, parallel_symm pq,
      parallel_symm qp, parallel_symm qq, Proc.set_comm pp, Proc.set_comm pq, Proc.set_comm qp, Proc.set_comm qq, *]

/-- If some process can move, every step is a move. -/
theorem of_step (h : c.Moves m d) (step : c ⟶ e) : ∃ n, c.Moves n e :=
  (step_iff.mp step).resolve_right fun released => released.1 m d h

/-- A step that uses no cell or channel loses no ending. -/
theorem endsIn_private (h : c.Moves (.alone p) d) (unseen : c.accessOf p = none) : c.EndsIn f ↔ d.EndsIn f := by
  refine ⟨fun ⟨steps, final⟩ => ⟨?_, final⟩, fun ⟨steps, final⟩ => ⟨.head h.step steps, final⟩⟩
  induction steps generalizing d with
  | refl => exact absurd h.step (final_iff.mp final _)
  | @head c e f step rest ih =>
    obtain ⟨n, other⟩ := h.of_step step
    by_cases same : .alone p = n
    · exact h.unique (same ▸ other) ▸ rest
    · have compatible : c.Compatible (.alone p) n := by
        intro r hr _ _ _ _ _ _ request _ _ _ _ _ used
        simp_all [Move.pids, accessOf]
      obtain ⟨g, dg, eg⟩ := h.diamond other same compatible
      have kept := other.frame fun q hq => parallel_symm (h.parallel other same compatible p (by simp [Move.pids]) q hq)
      exact .head dg.step (ih eg (by simpa only [accessOf, kept] using unseen) ⟨rest, final⟩ final)

end Moves

end Config

end Lampi
