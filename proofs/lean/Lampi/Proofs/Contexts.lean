import Lampi.Reduction

/-! # Reduction finds the redex of `E[t]` inside `t` -/

namespace Lampi

@[simp] theorem engine_next (t : Term) : Engine.next t = Reduction.next t := rfl
@[simp] theorem engine_resume (E : Context) (r : Result Term) : Engine.resume E r = Reduction.resume E r := rfl

theorem Frame.fill_not_value {t : Term} (h : t.isValue = false) (frame : Frame) : (frame.fill t).isValue = false := by
  rcases frame with ⟨_ | _⟩ | ⟨_ | _⟩ | ⟨_ | _⟩ | _ | _ <;> simp [fill, Term.isValue, h]

theorem Context.Evaluates.cons {E : Context} {frame : Frame} (h : E.Evaluates)
    (value : ∀ o v, frame = .right o v → v.isValue) : Context.Evaluates (frame :: E) := by
  grind [Evaluates]

theorem Reduction.next_plug {E : Context} (evaluates : E.Evaluates) {t : Term} (h : t.isValue = false) :
    next (plug E t) = inside E t := by
  induction E generalizing t with
  | nil => simp [plug, next, h]
  | cons frame E ih =>
    rw [plug, ih (fun o v mem => evaluates o v (.tail _ mem)) (frame.fill_not_value h)]
    cases frame with
    | right o v => simp [Frame.fill, inside, h, evaluates o v (.head _)]
    | _ => simp [Frame.fill, inside, h]

end Lampi
