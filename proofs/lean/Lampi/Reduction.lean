import Lampi.Processes

/-!
# Reduction by substitution

The engine whose state is a term. It finds the redex by call by value, from left to right, and contracts it.
-/

namespace Lampi

/-- One layer of an evaluation context. -/
inductive Frame
  /-- `o □` -/
  | op1 (o : Op1)
  /-- `□ o b` -/
  | left (o : Op2) (b : Term)
  /-- `v o □` -/
  | right (o : Op2) (v : Term)
  /-- `if □ then a else b` -/
  | ite (a b : Term)
  /-- `try □ catch handler` -/
  | attempt (handler : Term)

/-- The innermost frame comes first. -/
abbrev Context := List Frame

def Frame.fill : Frame → Term → Term
  | .op1 o, t => .op1 o t
  | .left o b, t => .op2 o t b
  | .right o v, t => .op2 o v t
  | .ite a b, t => .ite t a b
  | .attempt handler, t => .attempt t handler

def plug : Context → Term → Term
  | [], t => t
  | frame :: E, t => plug E (frame.fill t)

/-- All that stands to the left of the hole is a value. -/
def Context.Evaluates (E : Context) : Prop := ∀ o v, Frame.right o v ∈ E → v.isValue

namespace Reduction

open Term

/-- `E[raise kind]` -/
def unwind (kind : String) : Context → Next Term Term Context
  | [] => .done (.failed kind)
  | .attempt handler :: E => .step (plug E (app handler (const (.text kind))))
  | _ :: E => .step (plug E (failure kind))

/-- `E[o v]` -/
def unary (E : Context) : Op1 → Term → Next Term Term Context
  | .fst, pair a _ => .step (plug E a)
  | .snd, pair _ b => .step (plug E b)
  | .raise, const (.text kind) => unwind kind E
  | .ref, v => .act (.new (.cell v)) E
  | .read, const (.name name) => .act (.use name .read) E
  | .nu, const (.num capacity) =>
    if capacity < 0 then .step (plug E (failure "arithmetic")) else .act (.new (.channel capacity.toNat [] false)) E
  | .receive, const (.name name) => .act (.use name .receive) E
  | .close, const (.name name) => .act (.use name .close) E
  | .ask, const (.num question) => .act (.ask question) E
  | _, _ => .stuck

/-- `E[v o w]` -/
def binary (E : Context) : Op2 → Term → Term → Next Term Term Context
  | .app, lam body, v => .step (plug E (body.instantiate v))
  | .app, Y 0 _, v => .step (plug E v)
  | .app, Y (n + 1) f, v => .step (plug E (app (app f (Y n f)) v))
  | .prim p, const a, const b =>
    match p.apply a b with
    | some c => .step (plug E (const c))
    | none => .stuck
  | .write, const (.name name), v => .act (.use name (.write v)) E
  | .send, const (.name name), v => .act (.use name (.send v)) E
  | _, _, _ => .stuck

/-- `E[if v then a else b]` -/
def branch (E : Context) (a b : Term) : Term → Next Term Term Context
  | const (.bool true) => .step (plug E a)
  | const (.bool false) => .step (plug E b)
  | _ => .stuck

/-- What `E[t]` does next, where `t` is not a value. -/
def inside (E : Context) : Term → Next Term Term Context
  | op1 o a => if a.isValue then unary E o a else inside (.op1 o :: E) a
  | op2 o a b =>
    if a.isValue then
      if b.isValue then binary E o a b else inside (.right o a :: E) b
    else inside (.left o b :: E) a
  | .ite test a b => if test.isValue then branch E a b test else inside (.ite a b :: E) test
  | attempt body handler => if body.isValue then .step (plug E body) else inside (.attempt handler :: E) body
  | par a b => .fork a b E
  | var _ | const _ | lam _ => .stuck

def next (t : Term) : Next Term Term Context :=
  if t.isValue then .done (.ok t) else inside [] t

def resume (E : Context) : Result Term → Term
  | .ok v => plug E v
  | .failed kind => plug E (failure kind)

instance : Values Term := ⟨const, pair⟩
instance : Engine Term Term Context := ⟨id, next, resume⟩

end Reduction

/-- A configuration of reduction. -/
abbrev Reduction := Config Term Term Context

/-- The one term that a tree of processes stands for. -/
def Proc.term : Proc Term Context → Term
  | .run _ t => t
  | .wait _ E left right => plug E (.par left.term right.term)

/-- The configuration in which the process `p` runs the term `t`. -/
def Reduction.running (c : Reduction) (p : Pid) (forks : Nat) (t : Term) : Reduction :=
  ⟨c.main.set p (.run forks t), c.world⟩

/-- In any evaluation context of any process, beside any others and in any world, the two have the same endings. -/
def Term.Equivalent (t u : Term) : Prop :=
  ∀ (c : Reduction) (p : Pid) (forks : Nat) (E : Context), p ∈ c.main.pids → E.Evaluates →
    ∀ f, (c.running p forks (plug E t)).EndsIn f ↔ (c.running p forks (plug E u)).EndsIn f

infix:50 " ≃ " => Term.Equivalent

end Lampi
