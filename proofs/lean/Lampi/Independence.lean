import Lampi.Processes

/-!
# Accesses, and the conditions on them

A run is summed up by who tried to do what to which cell or channel. A send or a receive counts as soon as a process
stands before it, even if it never happens. The conditions look at that list alone, and not at any value or outcome.
-/

namespace Lampi

inductive Mode | read | write | send | receive | close
  deriving DecidableEq

structure Access where
  who : Pid
  mode : Mode
  name : Name
  deriving DecidableEq

/-- Whether two processes lie on different sides of one fork. Any other two take turns. -/
def parallel : Pid → Pid → Bool
  | (m, s) :: p, (n, t) :: q => m = n && (s ≠ t || parallel p q)
  | _, _ => false

/-- No cell or channel is used in the first way by one process, and in the second by a parallel one. -/
def Never (first second : Mode) (accesses : List Access) : Prop :=
  ∀ a ∈ accesses, ∀ b ∈ accesses, a.mode = first → b.mode = second → a.name = b.name → parallel a.who b.who = false

/-- No two parallel branches write the same cell. -/
def DisjointWrites (accesses : List Access) : Prop :=
  Never .write .write accesses

/-- No branch writes a cell that a parallel one writes or reads. -/
def StoreIndependent (accesses : List Access) : Prop :=
  DisjointWrites accesses ∧ Never .write .read accesses

/-- Each channel has one sender and one receiver at a time, and no one closes it beside its sender. -/
def PointToPoint (accesses : List Access) : Prop :=
  Never .send .send accesses ∧ Never .receive .receive accesses ∧ Never .close .send accesses

/-- No two parallel branches use the same channel. -/
def NoSharedChannel (accesses : List Access) : Prop :=
  ∀ first ∈ [Mode.send, .receive, .close], ∀ second ∈ [Mode.send, .receive, .close], Never first second accesses

def Independent (accesses : List Access) : Prop :=
  StoreIndependent accesses ∧ PointToPoint accesses

deriving instance Decidable for Never, DisjointWrites, StoreIndependent, PointToPoint, NoSharedChannel, Independent

variable {V S K : Type} [Engine V S K] [Values V]

def Use.mode : Use V → Mode
  | .read => .read
  | .write _ => .write
  | .send _ => .send
  | .receive => .receive
  | .close => .close

def Config.accessOf (c : Config V S K) (p : Pid) : Option Access :=
  match c.main.requestOf p with
  | some (.use name how, _) => some ⟨p, how.mode, name⟩
  | _ => none

/-- The accesses that the processes stand before. -/
def Config.accesses (c : Config V S K) : List Access :=
  c.main.pids.filterMap c.accessOf

/-- Some schedule leads from the first configuration to the second, and these are the accesses on the way. -/
inductive Run : Config V S K → List Access → Config V S K → Prop
  | stop (c) : Run c c.accesses c
  | step {c d f accesses} : c ⟶ d → Run d accesses f → Run c (c.accesses ++ accesses) f

end Lampi
