import Lampi.Independence

/-! # Heaps, and which actions commute -/

namespace Lampi

variable {V : Type}

@[simp] theorem update_same {α : Type} (f : Pid → α) (p : Pid) (a : α) : update f p a p = a := by simp [update]

theorem update_other {α : Type} {f : Pid → α} {p q : Pid} {a : α} (h : p ≠ q) : update f p a q = f q := by
  simp [update, h.symm]

theorem update_comm {α : Type} {f : Pid → α} {p q : Pid} {a b : α} (h : p ≠ q) :
    update (update f p a) q b = update (update f q b) p a := by
  funext r; grind [update]

namespace Heap

variable {heap : Heap V} {name other : Name} {item old new : Item V} {p q : Pid}

theorem get_fresh : heap.get (heap.fresh p) = none := by simp [get, fresh]

theorem get_push_fresh : (heap.push p item).get (heap.fresh p) = some item := by simp [get, fresh, push]

theorem get_push (h : heap.get name = some old) : (heap.push p item).get name = some old := by
  simp only [get, push, update] at *; grind

theorem get_set_same (h : heap.get name = some old) : (heap.set name item).get name = some item := by
  simp only [get, set, update] at *; grind

theorem get_set_other (h : name ≠ other) : (heap.set name item).get other = heap.get other := by
  cases name; cases other; simp only [get, set, update] at *; grind

theorem fresh_set : (heap.set name item).fresh p = heap.fresh p := by
  simp only [fresh, set, update] at *; grind

theorem fresh_push (h : p ≠ q) : (heap.push p item).fresh q = heap.fresh q := by
  simp [fresh, push, update_other h]

theorem set_set : (heap.set name old).set name new = heap.set name new := by
  funext r; simp +contextual [set, update]

theorem set_comm (h : name ≠ other) : (heap.set name old).set other new = (heap.set other new).set name old := by
  funext r
  obtain ⟨p, i⟩ := name
  obtain ⟨q, j⟩ := other
  by_cases same : p = q
  · have : i ≠ j := by grind
    simp only [set, update, same, if_true, List.set_comm _ _ this]
    grind
  · simp only [set, update] at *; grind

theorem push_comm (h : p ≠ q) : (heap.push p old).push q new = (heap.push q new).push p old := by
  simp [push, update_other h, update_other h.symm, update_comm h]

theorem set_push (h : heap.get name = some old) :
    (heap.push p new).set name item = (heap.set name item).push p new := by
  funext r
  have : name.index < (heap name.maker).length := by grind [get]
  simp only [set, push, update] at *; grind

end Heap

/-- Whether the order of two accesses to one item can matter. -/
def Mode.clashes : Mode → Mode → Bool
  | .write, .write | .write, .read | .read, .write => true
  | .send, .send | .receive, .receive | .close, .send | .send, .close => true
  | _, _ => false

theorem Mode.clashes_comm (a b : Mode) : a.clashes b = b.clashes a := by cases a <;> cases b <;> rfl

/-- If two actions use the same item, they do not clash. -/
def Action.Compatible (a b : Action V) : Prop :=
  ∀ name x y, a = .use name x → b = .use name y → x.mode.clashes y.mode = false

theorem Action.Compatible.symm {a b : Action V} (h : a.Compatible b) : b.Compatible a :=
  fun name x y hx hy => Mode.clashes_comm .. ▸ h name y x hy hx

variable [Values V]

theorem Item.use_comm {item i j : Item V} {x y : Use V} {r s : Result V} (hx : item.use x = some (r, i))
    (hy : item.use y = some (s, j)) (h : x.mode.clashes y.mode = false) :
    ∃ k, i.use y = some (s, k) ∧ j.use x = some (r, k) := by
  rcases item with _ | ⟨capacity, _ | _, _ | _⟩ <;> cases x <;> simp [use] at hx <;> cases y <;>
    simp [use, Use.mode, Mode.clashes] at hy h
  all_goals
    repeat obtain ⟨_, hx⟩ := hx
    repeat obtain ⟨_, hy⟩ := hy
    subst_vars
    simp [use] <;> omega

namespace World

variable {w w₁ w₂ : World V} {p q : Pid} {a b : Action V} {r s : Result V}

theorem perform_use {name : Name} {how : Use V} : w.perform p (.use name how) = some (r, w₁) ↔
    ∃ item after, w.heap.get name = some item ∧ item.use how = some (r, after) ∧
      w₁ = { w with heap := w.heap.set name after } := by
  simp only [perform, Option.bind_eq_bind, Option.bind_eq_some_iff, Prod.exists]
  grind

private theorem use_comm {name : Name} {how : Use V} (ha : w.perform p (.use name how) = some (r, w₁))
    (hb : w.perform q b = some (s, w₂)) (compatible : (Action.use name how).Compatible b) :
    ∃ w₃, w₁.perform q b = some (s, w₃) ∧ w₂.perform p (.use name how) = some (r, w₃) := by
  obtain ⟨item, after, found, used, rfl⟩ := perform_use.mp ha
  cases b with
  | skip | ask => cases hb; simp [perform, found, used]
  | new => cases hb; simp [perform, Heap.get_push found, used, Heap.fresh_set, Heap.set_push found]
  | use other how' =>
    obtain ⟨item', after', found', used', rfl⟩ := perform_use.mp hb
    by_cases same : name = other
    · subst same
      obtain rfl : item = item' := by simp_all
      obtain ⟨k, first, second⟩ := Item.use_comm used used' (compatible _ _ _ rfl rfl)
      simp [perform, Heap.get_set_same found, first, second, Heap.set_set]
    · simp [perform, Heap.get_set_other same, Heap.get_set_other (Ne.symm same), Heap.set_comm same, found, found',
        used, used']

/-- Compatible actions of two processes give the same results and the same world in either order. -/
theorem perform_comm (ha : w.perform p a = some (r, w₁)) (hb : w.perform q b = some (s, w₂)) (different : p ≠ q)
    (compatible : a.Compatible b) : ∃ w₃, w₁.perform q b = some (s, w₃) ∧ w₂.perform p a = some (r, w₃) := by
  cases a with
  | use => exact use_comm ha hb compatible
  | _ =>
    cases b with
    | use => exact (use_comm hb ha compatible.symm).imp fun _ => And.symm
    | _ =>
      cases ha; cases hb
      simp [perform, Heap.fresh_push different, Heap.fresh_push different.symm, Heap.push_comm different,
        update_other different, update_other different.symm, update_comm different, Nat.add_right_comm]

/-- An action that is compatible with a send leaves a rendezvous as it is. -/
theorem perform_keeps_rendezvous {name : Name} {value : V} (h : w.perform p a = some (r, w₁))
    (channel : w.heap.get name = some (.channel 0 [] false)) (compatible : a.Compatible (.use name (.send value))) :
    w₁.heap.get name = some (.channel 0 [] false) := by
  cases a with
  | skip | ask => cases h; exact channel
  | new => cases h; exact Heap.get_push channel
  | use other how =>
    obtain ⟨item, after, found, used, rfl⟩ := perform_use.mp h
    by_cases same : other = name
    · subst same
      obtain rfl : item = .channel 0 [] false := by simp_all
      have := compatible _ _ _ rfl rfl
      cases how <;> simp [Item.use, Use.mode, Mode.clashes] at used this
    · simpa [Heap.get_set_other same]

end World

end Lampi
