import Lampi.Source
import Lampi.Typing
import Lampi.Proofs.Searching

/-! # A race with one writer. Its runs are few, so the kernel tries them all. -/

namespace Lampi

open Config

open Source in
/-- `let x = ref 0 in (write x 1 | read x)` -/
def race : Term := term <| bind (ref 0) fun x => write x 1 ∥ read x

namespace Race

def begin : Reduction := start (fun _ _ _ => ⟨.ok 0, 0⟩) race

theorem typed : race.HasType (.pair .unit .num) :=
  .op2 .app (.lam (.par (.op2 .write (.var rfl) (.const .num)) (.op1 .read (.var rfl)))) (.op1 .ref (.const .num))

/-- Every run ends within so many steps, and makes only the accesses that are allowed. -/
def keepsTo (allowed : List Access) : Nat → Reduction → Bool
  | 0, _ => false
  | fuel + 1, c => c.accesses.all (· ∈ allowed) && c.successors.all (keepsTo allowed fuel)

theorem keepsTo_run {allowed seen : List Access} {fuel : Nat} {c d : Reduction} (h : keepsTo allowed fuel c)
    (run : Run c seen d) : seen ⊆ allowed := by
  induction run generalizing fuel <;> cases fuel <;> simp [keepsTo] at h
  case stop => exact fun a => h.1 a
  case step step _ ih _ => exact List.append_subset.mpr ⟨fun a => h.1 a, ih (h.2 _ step)⟩

theorem disjoint {seen : List Access} {d : Reduction} (run : Run begin seen d) :
    DisjointWrites seen ∧ NoSharedChannel seen := by
  let allowed : List Access := [⟨[(0, .left)], .write, ⟨[], 0⟩⟩, ⟨[(0, .right)], .read, ⟨[], 0⟩⟩]
  have few : seen ⊆ allowed := keepsTo_run (fuel := 20) (by decide +kernel) run
  have ⟨writes, channels⟩ : DisjointWrites allowed ∧ NoSharedChannel allowed := by decide +kernel
  exact ⟨Never.subset writes few, fun _ first _ second => (channels _ first _ second).subset few⟩

theorem gives (n : Int) (h : n = 0 ∨ n = 1) :
    ∃ f, begin.EndsIn f ∧ f.main.result = some (.ok (.pair (.const .unit) (.const (.num n)))) := by
  apply exists_ending (fuel := 20)
  obtain rfl | rfl := h <;> decide +kernel

end Race

end Lampi
