import Lampi.Proofs.Diamond

/-!
# Determinacy

Take one complete run whose accesses are independent, and any other first step. By the diamond that step can be pushed
along the run until the run makes it too. What is left is a run to the same end that is one step shorter, and that has
no new access. So by induction every schedule is a rearrangement of the one run.
-/

namespace Lampi

variable {V S K : Type} [Engine V S K] [Values V] {c d e f : Config V S K} {m n : Move} {seen : List Access}

theorem Independent.no_clash (h : Independent seen) {a b : Access} (ha : a ∈ seen) (hb : b ∈ seen)
    (same : a.name = b.name) (apart : parallel a.who b.who) : a.mode.clashes b.mode = false := by
  have never {first second} (h : Never first second seen) :
      ¬ (a.mode = first ∧ b.mode = second) ∧ ¬ (b.mode = first ∧ a.mode = second) :=
    ⟨fun ⟨x, y⟩ => by simp [h a ha b hb x y same] at apart,
     fun ⟨x, y⟩ => by simp [parallel_comm a.who, h b hb a ha x y same.symm] at apart⟩
  obtain ⟨⟨ww, wr⟩, ss, rr, cs⟩ := h
  have := never ww; have := never wr; have := never ss; have := never rr; have := never cs
  unfold Mode.clashes
  split <;> simp_all

theorem Never.subset {first second : Mode} {fewer : List Access} (h : Never first second seen) (sub : fewer ⊆ seen) :
    Never first second fewer :=
  fun a ha b hb => h a (sub ha) b (sub hb)

theorem Independent.subset {fewer : List Access} (h : Independent seen) (sub : fewer ⊆ seen) : Independent fewer :=
  have ⟨⟨ww, wr⟩, ss, rr, cs⟩ := h
  ⟨⟨Never.subset ww sub, wr.subset sub⟩, ss.subset sub, rr.subset sub, cs.subset sub⟩

theorem NoSharedChannel.pointToPoint (h : NoSharedChannel seen) : PointToPoint seen :=
  ⟨h _ (by simp) _ (by simp), h _ (by simp) _ (by simp), h _ (by simp) _ (by simp)⟩

theorem Run.steps (run : Run c seen f) : c ⟶* f := by
  induction run with
  | stop => exact .refl _
  | step step _ ih => exact .head step ih

namespace Config

theorem compatible_of_independent (h : Independent c.accesses) : c.Compatible m n := by
  rintro p _ q _ _ _ _ _ hp hq different name x y rfl rfl
  exact h.no_clash (a := ⟨p, x.mode, name⟩) (b := ⟨q, y.mode, name⟩) (by simp [mem_accesses, accessOf, hp])
    (by simp [mem_accesses, accessOf, hq]) rfl
    (Proc.parallel_of_requests (P := c.main) (by simp [hp]) (by simp [hq]) different)

/-- The diamond, for any two steps. Each access that stands at one side of it also stands at the top or the bottom. -/
theorem step_diamond (independent : Independent c.accesses) (left : c ⟶ d) (right : c ⟶ e) :
    d = e ∨ ∃ f, d ⟶ f ∧ e ⟶ f ∧ e.accesses ⊆ c.accesses ++ f.accesses := by
  obtain ⟨m, hm⟩ | ⟨still, main, released, rfl⟩ := step_iff.mp left
  · obtain ⟨n, hn⟩ := hm.of_step right
    by_cases same : m = n
    · exact .inl (hm.unique (same ▸ hn))
    have compatible := compatible_of_independent independent (m := m) (n := n)
    obtain ⟨f, df, ef⟩ := hm.diamond hn same compatible
    refine .inr ⟨f, df.step, ef.step, fun a ha => ?_⟩
    simp only [List.mem_append, mem_accesses] at ha ⊢
    by_cases moving : a.who ∈ m.pids
    · have kept := hn.frame fun q hq => parallel_symm (hm.parallel hn same compatible _ moving q hq)
      exact .inl (by simpa only [accessOf, kept] using ha)
    · obtain ⟨_, _, _, request, _⟩ := accessOf_eq_some.mp ha
      have kept := ef.frame (q := a.who) fun p hp =>
        Proc.parallel_of_requests (ef.requested hp) (by simp [request]) (by grind)
      exact .inr (by simpa only [accessOf, kept] using ha)
  · obtain ⟨n, hn⟩ | ⟨_, other, released', rfl⟩ := step_iff.mp right
    · exact absurd hn (still _ _)
    · simp_all

/-- A run to the end `f`, in so many steps, whose accesses are among those that were seen. -/
inductive Within (seen : List Access) (f : Config V S K) : Nat → Config V S K → Prop
  | stop : f.Final → f.accesses ⊆ seen → Within seen f 0 f
  | step {n : Nat} {c d : Config V S K} : c ⟶ d → c.accesses ⊆ seen → Within seen f n d → Within seen f (n + 1) c

namespace Within

theorem of_run {all : List Access} (run : Run c seen f) (final : f.Final) (sub : seen ⊆ all) :
    ∃ n, Within all f n c := by
  induction run with
  | stop => exact ⟨0, .stop final sub⟩
  | step step _ ih =>
    obtain ⟨here, later⟩ := List.append_subset.mp sub
    obtain ⟨n, rest⟩ := ih final later
    exact ⟨n + 1, .step step here rest⟩

variable {n : Nat}

theorem accesses (h : Within seen f n c) : c.accesses ⊆ seen := by cases h <;> assumption

theorem shorten (independent : Independent seen) (h : Within seen f n c) (other : c ⟶ e) :
    ∃ k, n = k + 1 ∧ Within seen f k e := by
  induction h generalizing e with
  | stop final => exact absurd other (final_iff.mp final _)
  | step step here rest ih =>
    refine ⟨_, rfl, ?_⟩
    obtain rfl | ⟨g, dg, eg, few⟩ := step_diamond (independent.subset here) step other
    · exact rest
    · obtain ⟨k, rfl, shorter⟩ := ih dg
      exact .step eg (few.trans (List.append_subset.mpr ⟨here, shorter.accesses⟩)) shorter

theorem terminates (independent : Independent seen) (h : Within seen f n c) : c.Terminates := by
  induction n generalizing c with
  | zero => exact ⟨_, fun _ step => by simpa using h.shorten independent step⟩
  | succ n ih =>
    refine ⟨_, fun _ step => ?_⟩
    obtain ⟨k, same, rest⟩ := h.shorten independent step
    exact ih (Nat.succ.inj same ▸ rest)

theorem ends (independent : Independent seen) (h : Within seen f n c) (other : c.EndsIn e) : e = f := by
  obtain ⟨steps, final⟩ := other
  induction steps generalizing n with
  | refl =>
    cases h with
    | stop => rfl
    | step step => exact absurd step (final_iff.mp final _)
  | head step _ ih =>
    obtain ⟨_, _, rest⟩ := h.shorten independent step
    exact ih rest final

theorem covers {others : List Access} (independent : Independent seen) (h : Within seen f n c)
    (other : Run c others e) : others ⊆ seen := by
  induction other generalizing n with
  | stop => exact h.accesses
  | step step _ ih =>
    obtain ⟨_, _, rest⟩ := h.shorten independent step
    exact List.append_subset.mpr ⟨h.accesses, ih rest⟩

end Within

theorem confluent_of_independent (always : ∀ seen g, Run c seen g → Independent seen) (left : c ⟶* d) (right : c ⟶* e) :
    ∃ f, d ⟶* f ∧ e ⟶* f := by
  refine Star.confluent (good := fun c => ∀ seen g, Run c seen g → Independent seen) ?_ ?_ always left right
  · exact fun good step _ _ run => (good _ _ (.step step run)).subset (List.subset_append_right ..)
  · intro c _ _ good left right
    exact (step_diamond (good _ _ (.stop c)) left right).imp_right fun ⟨f, df, ef, _⟩ => ⟨f, df, ef⟩

end Config

theorem Run.alwaysEndsIn (run : Run c seen f) (final : f.Final) (independent : Independent seen) : c.AlwaysEndsIn f :=
  have ⟨_, within⟩ := Config.Within.of_run run final (List.Subset.refl _)
  ⟨within.terminates independent, fun _ => ⟨within.ends independent, fun same => same ▸ ⟨run.steps, final⟩⟩⟩

theorem Run.others_independent {others : List Access} (run : Run c seen f) (final : f.Final)
    (independent : Independent seen) (other : Run c others e) : Independent others :=
  have ⟨_, within⟩ := Config.Within.of_run run final (List.Subset.refl _)
  independent.subset (within.covers independent other)

end Lampi
