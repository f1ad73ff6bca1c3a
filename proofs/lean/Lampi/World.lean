import Lampi.Terms

/-!
# What processes share

The world holds the cells, the channels, the oracle that answers calls, and the cost so far. It is the same for
reduction and for the machine, apart from the type `V` of values.
-/

namespace Lampi

/-- What the world needs of values. -/
class Values (V : Type) where
  const : Const → V
  pair : V → V → V

inductive Result (V : Type)
  | ok (value : V)
  | failed (kind : String)
  deriving DecidableEq

def Result.map {V W : Type} (f : V → W) : Result V → Result W
  | .ok value => .ok (f value)
  | .failed kind => .failed kind

structure Answer where
  result : Result Int
  cost : Nat

/-- Given who asks, how many calls that process has made before, and the question. -/
abbrev Oracle := Pid → Nat → Int → Answer

inductive Item (V : Type)
  | cell (value : V)
  | channel (capacity : Nat) (buffer : List V) (closed : Bool)

inductive Use (V : Type) | read | write (value : V) | send (value : V) | receive | close

inductive Action (V : Type)
  /-- A step that leaves the world alone. -/
  | skip
  | new (item : Item V)
  | use (name : Name) (how : Use V)
  | ask (question : Int)

/-- The items that each process has made, in order. A new one goes at the end, so its name is fresh. -/
abbrev Heap (V : Type) := Pid → List (Item V)

structure World (V : Type) where
  oracle : Oracle
  heap : Heap V := fun _ => []
  calls : Pid → Nat := fun _ => 0
  cost : Nat := 0

/-- A function with its value at `p` replaced. -/
def update {α : Type} (f : Pid → α) (p : Pid) (value : α) : Pid → α :=
  fun q => if q = p then value else f q

variable {V : Type}

def Heap.get (heap : Heap V) (name : Name) : Option (Item V) :=
  (heap name.maker)[name.index]?

def Heap.set (heap : Heap V) (name : Name) (item : Item V) : Heap V :=
  update heap name.maker ((heap name.maker).set name.index item)

def Heap.fresh (heap : Heap V) (p : Pid) : Name :=
  ⟨p, (heap p).length⟩

def Heap.push (heap : Heap V) (p : Pid) (item : Item V) : Heap V :=
  update heap p (heap p ++ [item])

/-- Whether a name is that of an open channel with no room, where a sender must meet a receiver. -/
def Heap.isRendezvous (heap : Heap V) (name : Name) : Bool :=
  heap.get name matches some (.channel 0 [] false)

variable [Values V]

def Result.unit : Result V := .ok (Values.const .unit)

/-- The result of using an item, and the item afterwards. There is none if the process must wait. -/
def Item.use : Item V → Use V → Option (Result V × Item V)
  | .cell value, .read => some (.ok value, .cell value)
  | .cell _, .write value => some (.unit, .cell value)
  | .channel capacity buffer false, .send value =>
    if buffer.length < capacity then some (.unit, .channel capacity (buffer ++ [value]) false) else none
  | .channel capacity buffer true, .send _ => some (.failed "closed", .channel capacity buffer true)
  | .channel capacity (value :: rest) closed, .receive => some (.ok value, .channel capacity rest closed)
  | .channel capacity [] true, .receive => some (.failed "closed", .channel capacity [] true)
  | .channel capacity buffer _, .close => some (.unit, .channel capacity buffer true)
  | _, _ => none

/-- The result of an action of the process `p`, and the world afterwards. -/
def World.perform (w : World V) (p : Pid) : Action V → Option (Result V × World V)
  | .skip => some (.unit, w)
  | .new item => some (.ok (Values.const (.name (w.heap.fresh p))), { w with heap := w.heap.push p item })
  | .use name how => do
    let item ← w.heap.get name
    let (result, after) ← item.use how
    some (result, { w with heap := w.heap.set name after })
  | .ask question =>
    let answer := w.oracle p (w.calls p) question
    let result := answer.result.map fun n => Values.const (.num n)
    some (result, { w with calls := update w.calls p (w.calls p + 1), cost := w.cost + answer.cost })

end Lampi
