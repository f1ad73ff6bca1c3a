import Lampi.Terms

/-! # Writing terms with named variables, for the examples -/

namespace Lampi

/-- A term, given the number of binders around it. -/
def Source := Nat → Term

namespace Source

def term (e : Source) : Term := e 0

def const (c : Const) : Source := fun _ => .const c
def op1 (o : Op1) (a : Source) : Source := fun depth => .op1 o (a depth)
def op2 (o : Op2) (a b : Source) : Source := fun depth => .op2 o (a depth) (b depth)
def par (a b : Source) : Source := fun depth => .par (a depth) (b depth)

def lam (body : Source → Source) : Source :=
  fun depth => .lam (body (fun inner => .var (inner - depth - 1)) (depth + 1))

def attempt (body : Source) (handler : Source → Source) : Source :=
  fun depth => .attempt (body depth) (lam handler depth)

def app := op2 .app
def write := op2 .write
def send := op2 .send
def ref := op1 .ref
def read := op1 .read
def nu := op1 .nu
def receive := op1 .receive
def ask := op1 .ask
def fail (kind : String) := op1 .raise (const (.text kind))

/-- `let x = a in body` -/
def bind (a : Source) (body : Source → Source) : Source := app (lam body) a

/-- `a; b` -/
def seq (a b : Source) : Source := bind a fun _ => b

scoped infixr:30 " ;; " => seq
scoped infix:20 " ∥ " => par

instance {n : Nat} : OfNat Source n := ⟨const (.num n)⟩
instance : Add Source := ⟨op2 (.prim .add)⟩
instance : Mul Source := ⟨op2 (.prim .mul)⟩

end Source

end Lampi
