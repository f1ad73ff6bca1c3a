import Lampi.Search
import Lampi.Proofs.Determinacy

/-! # What the executable finds is what the definitions say -/

namespace Lampi.Config

variable {V S K : Type} [Engine V S K] [Values V] {c f : Config V S K} {fuel : Nat}

theorem leftmost_run {seen : List Access} (h : c.leftmost fuel = some (seen, f)) : Run c seen f ∧ f.Final := by
  fun_induction leftmost fuel c generalizing seen with
  | case1 => cases h
  | case2 _ _ final => cases h; exact ⟨.stop _, final⟩
  | case3 _ c d _ following ih =>
    obtain ⟨⟨later, _⟩, rest, ⟨⟩⟩ := Option.map_eq_some_iff.mp h
    exact ⟨.step (by simp [Step, following]) (ih rest).1, (ih rest).2⟩

theorem endsIn_iff : c.EndsIn f ↔ (c.Final ∧ f = c) ∨ ∃ d ∈ c.successors, d.EndsIn f := by
  constructor
  · rintro ⟨_ | ⟨step, rest⟩, final⟩
    · exact .inl ⟨final, rfl⟩
    · exact .inr ⟨_, step, rest, final⟩
  · rintro (⟨final, rfl⟩ | ⟨_, step, rest, final⟩)
    · exact ⟨.refl _, final⟩
    · exact ⟨.head step rest, final⟩

theorem privateStep_endsIn {d : Config V S K} (h : c.privateStep = some d) : c.EndsIn f ↔ d.EndsIn f := by
  obtain ⟨p, _, moved⟩ := List.exists_of_findSome?_eq_some h
  simp only [Option.isNone_iff_eq_none, Option.ite_none_right_eq_some, move_iff] at moved
  exact moved.2.endsIn_private moved.1

theorem mem_search {todo found all : List (Config V S K)} (h : search fuel todo found = some all) :
    f ∈ all ↔ f ∈ found ∨ ∃ c ∈ todo, c.EndsIn f := by
  fun_induction search fuel todo found with
  | case1 => cases h; simp
  | case2 => cases h
  | case3 _ _ _ _ _ step ih => simp [ih h, privateStep_endsIn step]
  | case4 _ c _ _ _ final ih => simp [ih h, endsIn_iff (c := c), Final, final]; grind
  | case5 _ c _ _ _ moving ih => have := endsIn_iff (c := c) (f := f); simp [ih h]; grind [Final]

theorem mem_endings {all : List (Config V S K)} (h : c.endings fuel = some all) : f ∈ all ↔ c.EndsIn f := by
  obtain ⟨⟨seen, last⟩, ran, h⟩ := Option.bind_eq_some_iff.mp h
  obtain ⟨run, final⟩ := leftmost_run ran
  by_cases independent : Independent seen <;> simp only [independent, if_true, if_false] at h
  · cases h
    simp [(run.alwaysEndsIn final independent).2]
  · simp [mem_search h]

/-! The examples use these two to turn a computation into a fact. -/

theorem exists_ending {wanted : Config V S K → Prop} [DecidablePred wanted]
    (h : (c.endings fuel).any (·.any (wanted ·))) : ∃ f, c.EndsIn f ∧ wanted f := by
  simp only [Option.any_eq_true, List.any_eq_true, decide_eq_true_eq] at h
  obtain ⟨_, found, f, member, holds⟩ := h
  exact ⟨f, (mem_endings found).mp member, holds⟩

theorem exists_run (c : Config V S K) (wanted : List Access → Config V S K → Prop) [∀ seen, DecidablePred (wanted seen)]
    (h : (c.leftmost 200).any (fun (seen, f) => wanted seen f) := by decide +kernel) :
    ∃ seen f, Run c seen f ∧ f.Final ∧ wanted seen f := by
  simp only [Option.any_eq_true, decide_eq_true_eq] at h
  obtain ⟨⟨seen, f⟩, found, holds⟩ := h
  exact ⟨seen, f, (leftmost_run found).1, (leftmost_run found).2, holds⟩

end Lampi.Config
