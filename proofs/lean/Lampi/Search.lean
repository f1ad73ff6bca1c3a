import Lampi.Independence

/-!
# Running a configuration

These are what the executable and the examples call. Each gives `none` if its fuel runs out.
-/

namespace Lampi.Config

variable {V S K : Type} [Engine V S K] [Values V]

/-- The accesses and the end of the schedule on which the leftmost process moves first. -/
def leftmost : Nat → Config V S K → Option (List Access × Config V S K)
  | 0, _ => none
  | fuel + 1, c =>
    match c.successors with
    | [] => some (c.accesses, c)
    | d :: _ => (leftmost fuel d).map fun (accesses, f) => (c.accesses ++ accesses, f)

/-- A step that uses no cell or channel. It commutes with every other, so a search may take it at once. -/
def privateStep (c : Config V S K) : Option (Config V S K) :=
  c.main.pids.findSome? fun p => if (c.accessOf p).isNone then c.move (.alone p) else none

/-- Adds the endings of the configurations in `todo` to those that have been found. -/
def search : Nat → (todo found : List (Config V S K)) → Option (List (Config V S K))
  | _, [], found => some found
  | 0, _ :: _, _ => none
  | fuel + 1, c :: todo, found =>
    match c.privateStep with
    | some d => search fuel (d :: todo) found
    | none =>
      match c.successors with
      | [] => search fuel todo (c :: found)
      | following => search fuel (following ++ todo) found

/-- The end of every schedule. If the leftmost one is independent, it stands for all. -/
def endings (fuel : Nat) (c : Config V S K) : Option (List (Config V S K)) := do
  let (accesses, f) ← c.leftmost fuel
  if Independent accesses then some [f] else search fuel [c] []

end Lampi.Config
