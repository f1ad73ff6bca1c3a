import Lampi.Reduction

/-!
# The CEK machine

The engine whose state is a control, an environment and a continuation. It never substitutes. The second half of the
file reads a state back as the term that it stands for.
-/

namespace Lampi.Machine

inductive Value
  | const (c : Const)
  | closure (body : Term) (env : List Value)
  | pair (a b : Value)
  | fix (bound : Nat) (f : Value)

abbrev Env := List Value

inductive Frame
  | op1 (o : Op1)
  | left (o : Op2) (b : Term) (env : Env)
  | right (o : Op2) (v : Value)
  /-- Waits for a function to apply to `v`. -/
  | give (v : Value)
  | ite (a b : Term) (env : Env)
  | attempt (handler : Term) (env : Env)

abbrev Kont := List Frame

inductive State
  | eval (t : Term) (env : Env) (κ : Kont)
  | ret (v : Value) (κ : Kont)
  | throw (kind : String) (κ : Kont)

open State

/-- `⟨t, ρ, κ⟩` -/
def enter (ρ : Env) (κ : Kont) : Term → Next Value State Kont
  | .var n =>
    match ρ[n]? with
    | some v => .step (ret v κ)
    | none => .stuck
  | .const c => .step (ret (.const c) κ)
  | .lam body => .step (ret (.closure body ρ) κ)
  | .op1 o a => .step (eval a ρ (.op1 o :: κ))
  | .op2 o a b => .step (eval a ρ (.left o b ρ :: κ))
  | .ite test a b => .step (eval test ρ (.ite a b ρ :: κ))
  | .attempt body handler => .step (eval body ρ (.attempt handler ρ :: κ))
  | .par a b => .fork (eval a ρ []) (eval b ρ []) κ

/-- `⟨v, o □ :: κ⟩` -/
def unary (κ : Kont) : Op1 → Value → Next Value State Kont
  | .fst, .pair a _ => .step (ret a κ)
  | .snd, .pair _ b => .step (ret b κ)
  | .fix n, f => .step (ret (.fix n f) κ)
  | .raise, .const (.text kind) => .step (.throw kind κ)
  | .ref, v => .act (.new (.cell v)) κ
  | .read, .const (.name name) => .act (.use name .read) κ
  | .nu, .const (.num capacity) =>
    if capacity < 0 then .step (.throw "arithmetic" κ) else .act (.new (.channel capacity.toNat [] false)) κ
  | .receive, .const (.name name) => .act (.use name .receive) κ
  | .close, .const (.name name) => .act (.use name .close) κ
  | .ask, .const (.num question) => .act (.ask question) κ
  | _, _ => .stuck

/-- `⟨w, v o □ :: κ⟩` -/
def binary (κ : Kont) : Op2 → Value → Value → Next Value State Kont
  | .app, .closure body ρ, v => .step (eval body (v :: ρ) κ)
  | .app, .fix 0 _, v => .step (ret v κ)
  | .app, .fix (n + 1) f, v => .step (ret (.fix n f) (.right .app f :: .give v :: κ))
  | .pair, a, b => .step (ret (.pair a b) κ)
  | .prim p, .const a, .const b =>
    match p.apply a b with
    | some c => .step (ret (.const c) κ)
    | none => .stuck
  | .write, .const (.name name), v => .act (.use name (.write v)) κ
  | .send, .const (.name name), v => .act (.use name (.send v)) κ
  | _, _, _ => .stuck

/-- `⟨v, IfK(a, b, ρ) :: κ⟩` -/
def branch (κ : Kont) (a b : Term) (ρ : Env) : Value → Next Value State Kont
  | .const (.bool true) => .step (eval a ρ κ)
  | .const (.bool false) => .step (eval b ρ κ)
  | _ => .stuck

def next : State → Next Value State Kont
  | eval t ρ κ => enter ρ κ t
  | ret v [] => .done (.ok v)
  | ret v (.op1 o :: κ) => unary κ o v
  | ret v (.left o b ρ :: κ) => .step (eval b ρ (.right o v :: κ))
  | ret w (.right o v :: κ) => binary κ o v w
  | ret f (.give v :: κ) => .step (ret v (.right .app f :: κ))
  | ret v (.ite a b ρ :: κ) => branch κ a b ρ v
  | ret v (.attempt _ _ :: κ) => .step (ret v κ)
  | .throw kind [] => .done (.failed kind)
  | .throw kind (.attempt handler ρ :: κ) => .step (eval handler ρ (.give (.const (.text kind)) :: κ))
  | .throw kind (_ :: κ) => .step (.throw kind κ)

def resume (κ : Kont) : Result Value → State
  | .ok v => ret v κ
  | .failed kind => .throw kind κ

instance : Values Value := ⟨.const, .pair⟩
instance : Engine Value State Kont := ⟨(eval · [] []), next, resume⟩

/-! ## Reading back -/

mutual
def Value.term : Value → Term
  | .const c => .const c
  | .closure body ρ => .lam (body.subst (Term.under (substitution ρ)))
  | .pair a b => .pair a.term b.term
  | .fix n f => .Y n f.term

def substitution : List Value → Nat → Term
  | [] => .var
  | v :: ρ => cons v.term (substitution ρ)
end

def Frame.term : Frame → Lampi.Frame
  | .op1 o => .op1 o
  | .left o b ρ => .left o (b.subst (substitution ρ))
  | .right o v => .right o v.term
  | .give v => .left .app v.term
  | .ite a b ρ => .ite (a.subst (substitution ρ)) (b.subst (substitution ρ))
  | .attempt handler ρ => .attempt (handler.subst (substitution ρ))

def State.term : State → Term
  | eval t ρ κ => plug (κ.map Frame.term) (t.subst (substitution ρ))
  | ret v κ => plug (κ.map Frame.term) v.term
  | .throw kind κ => plug (κ.map Frame.term) (.failure kind)

def readProc : Proc State Kont → Proc Term Context
  | .run n state => .run n state.term
  | .wait n κ left right => .wait n (κ.map Frame.term) (readProc left) (readProc right)

def readItem : Item Value → Item Term
  | .cell v => .cell v.term
  | .channel capacity buffer closed => .channel capacity (buffer.map Value.term) closed

def readHeap (heap : Heap Value) : Heap Term :=
  fun p => (heap p).map readItem

def readWorld (w : World Value) : World Term :=
  { oracle := w.oracle, heap := readHeap w.heap, calls := w.calls, cost := w.cost }

end Machine

/-- A configuration of the machine. -/
abbrev Machine := Config Machine.Value Machine.State Machine.Kont

/-- Substitutes each environment into its term, and plugs that into its continuation. -/
def Machine.readBack (c : Machine) : Reduction :=
  ⟨readProc c.main, readWorld c.world⟩

end Lampi
