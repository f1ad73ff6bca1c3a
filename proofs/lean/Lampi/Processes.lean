import Lampi.World

/-!
# Processes, and the steps of a whole run

An engine says what one process does next. There are two, reduction and the CEK machine, and this file runs either:
`V` is the engine's type of values, `S` of the states of one process, and `K` of continuations.

Any process that can move may move. A branch's failure is held until the other branch has ended too, or until
nothing at all can move.
-/

namespace Lampi

inductive Next (V S K : Type)
  | done (result : Result V)
  | step (after : S)
  | act (action : Action V) (kont : K)
  | fork (left right : S) (kont : K)
  /-- No rule applies. -/
  | stuck

class Engine (V : outParam Type) (S : Type) (K : outParam Type) where
  start : Term → S
  next : S → Next V S K
  resume : K → Result V → S

/-- A tree of processes. `forks` counts the forks that a process has finished, and so names its next branches. -/
inductive Proc (S K : Type)
  | run (forks : Nat) (state : S)
  | wait (forks : Nat) (kont : K) (left right : Proc S K)

structure Config (V S K : Type) where
  main : Proc S K
  world : World V

inductive Move
  | alone (p : Pid)
  | meet (sender receiver : Pid)

variable {V S K : Type}

namespace Proc

def pids : Proc S K → List Pid
  | run _ _ => [[]]
  | wait n _ left right => [] :: (left.pids.map ((n, .left) :: ·) ++ right.pids.map ((n, .right) :: ·))

def find : Proc S K → Pid → Option (Proc S K)
  | P, [] => some P
  | run _ _, _ :: _ => none
  | wait n _ left _, (m, .left) :: p => if m = n then left.find p else none
  | wait n _ _ right, (m, .right) :: p => if m = n then right.find p else none

def set : Proc S K → Pid → Proc S K → Proc S K
  | _, [], new => new
  | run n state, _ :: _, _ => run n state
  | wait n kont left right, (_, .left) :: p, new => wait n kont (left.set p new) right
  | wait n kont left right, (_, .right) :: p, new => wait n kont left (right.set p new)

variable [Engine V S K]

/-- What a process ended with, if it has ended. -/
def result : Proc S K → Option (Result V)
  | run _ state =>
    match Engine.next state with
    | .done result => some result
    | _ => none
  | wait .. => none

def failure (P : Proc S K) : Option String :=
  match P.result with
  | some (.failed kind) => some kind
  | _ => none

/-- The first fork that holds a failure gives up on its other branch: children before parents, left before right. -/
def release : Proc S K → Option (Proc S K)
  | run _ _ => none
  | wait n kont left right =>
    match left.release, right.release, left.failure.or right.failure with
    | some left, _, _ => some (wait n kont left right)
    | none, some right, _ => some (wait n kont left right)
    | none, none, some kind => some (run (n + 1) (Engine.resume kont (.failed kind)))
    | none, none, none => none

variable [Values V]

/-- The pair of two values, or else the leftmost failure. -/
def join : Result V → Result V → Result V
  | .ok a, .ok b => .ok (Values.pair a b)
  | .failed kind, _ => .failed kind
  | _, .failed kind => .failed kind

/-- The action that a process stands before, and what the process becomes for each result of it. -/
def request : Proc S K → Option (Action V × (Result V → Proc S K))
  | run n state =>
    match Engine.next state with
    | .step after => some (.skip, fun _ => run n after)
    | .act action kont => some (action, fun result => run n (Engine.resume kont result))
    | .fork left right kont => some (.skip, fun _ => wait n kont (run 0 left) (run 0 right))
    | .done _ | .stuck => none
  | wait n kont left right =>
    match left.result, right.result with
    | some a, some b => some (.skip, fun _ => run (n + 1) (Engine.resume kont (join a b)))
    | _, _ => none

def requestOf (P : Proc S K) (p : Pid) : Option (Action V × (Result V → Proc S K)) :=
  (P.find p).bind request

end Proc

namespace Config

variable [Engine V S K] [Values V]

def start (oracle : Oracle) (program : Term) : Config V S K :=
  ⟨.run 0 (Engine.start program), { oracle }⟩

def move (c : Config V S K) : Move → Option (Config V S K)
  | .alone p => do
    let (action, next) ← c.main.requestOf p
    let (result, world) ← c.world.perform p action
    some ⟨c.main.set p (next result), world⟩
  | .meet p q =>
    match c.main.requestOf p, c.main.requestOf q with
    | some (.use name (.send value), sent), some (.use other .receive, received) =>
      if name = other ∧ c.world.heap.isRendezvous name then
        some ⟨(c.main.set p (sent .unit)).set q (received (.ok value)), c.world⟩
      else none
    | _, _ => none

def moves (c : Config V S K) : List Move :=
  c.main.pids.flatMap fun p => .alone p :: c.main.pids.map (.meet p)

/-- Where one step can lead. A held failure is released only if there is no other step. -/
def successors (c : Config V S K) : List (Config V S K) :=
  match c.moves.filterMap c.move with
  | [] => (c.main.release.map (⟨·, c.world⟩)).toList
  | found => found

def Step (c d : Config V S K) : Prop := d ∈ c.successors

infix:50 " ⟶ " => Step
infix:50 " ⟶* " => Star Step

/-- Nothing more can happen: the main process has a result, or else the run is deadlocked or has gone wrong. -/
def Final (c : Config V S K) : Prop := c.successors = []

/-- Some schedule ends in `f`, which holds the result, the store, the channels and the cost. -/
def EndsIn (c f : Config V S K) : Prop := c ⟶* f ∧ f.Final

/-- No schedule goes on for ever. -/
def Terminates (c : Config V S K) : Prop := Acc (fun later earlier => earlier ⟶ later) c

/-- Every schedule ends, and ends in `f`. -/
def AlwaysEndsIn (c f : Config V S K) : Prop := c.Terminates ∧ ∀ g, c.EndsIn g ↔ g = f

end Config

end Lampi
