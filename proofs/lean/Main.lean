import Lean.Data.Json
import Lean.Elab.Deriving.FromToJson
import Lampi.Machine
import Lampi.Search

/-!
# The model as a program

It reads one request from each line, and answers on one line. Both are JSON.
-/

open Lean (Json FromJson ToJson toJson fromJson?)
open Lampi

deriving instance FromJson, ToJson for Side, Lampi.Name, Const, Prim, Op1, Op2, Lampi.Term, Result, Answer

inductive Request
  /-- Every term that is one β-step away. -/
  | reducts (term : Lampi.Term)
  /-- Every ending, by each engine. The question `q` gets the answer at `q`, modulo the number of answers. -/
  | run (program : Lampi.Term) (answers : Array Answer) (fuel : Nat)
  deriving FromJson

structure Ending where
  /-- There is none after a deadlock. -/
  result : Option (Result Lampi.Term)
  /-- What the cells that the main process made hold, in order. -/
  cells : List Lampi.Term
  cost : Nat
  deriving ToJson, DecidableEq

structure Report where
  reduction : List Ending
  machine : List Ending
  /-- These two are about the leftmost run. -/
  storeIndependent : Bool
  pointToPoint : Bool
  deriving ToJson

def Ending.of (c : Reduction) : Ending where
  result := c.main.result
  cells := (c.world.heap []).filterMap fun
    | .cell value => some value
    | .channel .. => none
  cost := c.world.cost

def report (oracle : Oracle) (program : Lampi.Term) (fuel : Nat) : Option Report := do
  let reduction : Reduction := .start oracle program
  let machine : Machine := .start oracle program
  let (accesses, _) ← reduction.leftmost fuel
  return {
    reduction := ((← reduction.endings fuel).map Ending.of).eraseDups
    machine := ((← machine.endings fuel).map (Ending.of ∘ Machine.readBack)).eraseDups
    storeIndependent := StoreIndependent accesses
    pointToPoint := PointToPoint accesses
  }

def respond : Request → Json
  | .reducts term => toJson term.reducts
  | .run program answers fuel =>
    let oracle : Oracle := fun _ _ question => answers.getD (question % answers.size).toNat ⟨.ok 0, 0⟩
    toJson (report oracle program fuel)

def main : IO Unit := do
  let input ← IO.getStdin
  let output ← IO.getStdout
  repeat
    let line ← input.getLine
    if line.isEmpty then break
    let request ← IO.ofExcept (Json.parse line >>= fromJson?)
    output.putStrLn (respond request).compress
    output.flush
