import Lampi.Typing
import Lampi.Proofs.Contexts
import Lampi.Proofs.Substitution

/-! # What a well-typed term does next is well typed, and is never stuck -/

namespace Lampi

variable {Δ Δ' : HeapTyping} {Γ Γ' : List Ty} {t v : Term} {α β σ τ : Ty} {E : Context}

theorem HeapTyping.Extends.refl (Δ : HeapTyping) : Δ.Extends Δ := fun _ _ h => h

theorem HeapTyping.Extends.trans {Δ'' : HeapTyping} (later : Δ''.Extends Δ') (earlier : Δ'.Extends Δ) : Δ''.Extends Δ :=
  fun _ _ h => later _ _ (earlier _ _ h)

namespace Typed

theorem extend (h : Typed Δ Γ t τ) (more : Δ'.Extends Δ) : Typed Δ' Γ t τ := by
  induction h with
  | const c => exact const (by cases c <;> constructor <;> exact more _ _ ‹_›)
  | _ => constructor <;> assumption

theorem rename (h : Typed Δ Γ t τ) {ρ : Nat → Nat} (each : ∀ n α, Γ[n]? = some α → Γ'[ρ n]? = some α) :
    Typed Δ Γ' (t.rename ρ) τ := by
  induction h generalizing Γ' ρ with
  | var found => exact var (each _ _ found)
  | const c => exact const c
  | lam _ body => exact lam (body fun n => by cases n <;> simp_all)
  | op1 o _ a => exact op1 o (a each)
  | op2 o _ _ a b => exact op2 o (a each) (b each)
  | ite _ _ _ test a b => exact ite (test each) (a each) (b each)
  | attempt _ _ a b => exact attempt (a each) (b each)
  | par _ _ a b => exact par (a each) (b each)

theorem subst (h : Typed Δ Γ t τ) {s : Nat → Term} (each : ∀ n α, Γ[n]? = some α → Typed Δ Γ' (s n) α) :
    Typed Δ Γ' (t.subst s) τ := by
  induction h generalizing Γ' s with
  | var found => exact each _ _ found
  | const c => exact const c
  | lam _ body =>
    exact lam (body fun | 0, _, found => var found | n + 1, _, found => (each n _ found).rename fun _ _ => id)
  | op1 o _ a => exact op1 o (a each)
  | op2 o _ _ a b => exact op2 o (a each) (b each)
  | ite _ _ _ test a b => exact ite (test each) (a each) (b each)
  | attempt _ _ a b => exact attempt (a each) (b each)
  | par _ _ a b => exact par (a each) (b each)

theorem instantiate (body : Typed Δ (α :: Γ) t τ) (argument : Typed Δ Γ v α) : Typed Δ Γ (t.instantiate v) τ :=
  body.subst fun | 0, _, found => Option.some.inj found ▸ argument | _ + 1, _, found => var found

theorem failure {kind : String} : Typed Δ Γ (.failure kind) τ := op1 .raise (const .text)

end Typed

/-- With a term of type `σ` in its hole, the context has type `τ`, however the heap grows. -/
def Takes (Δ : HeapTyping) (E : Context) (σ τ : Ty) : Prop :=
  ∀ {Δ' t}, HeapTyping.Extends Δ' Δ → Typed Δ' [] t σ → Typed Δ' [] (plug E t) τ

theorem Takes.fill (h : Takes Δ E σ τ) (typed : Typed Δ [] t σ) : Typed Δ [] (plug E t) τ := h (.refl Δ) typed

theorem Typed.unplug (h : Typed Δ [] (plug E t) τ) : ∃ σ, Typed Δ [] t σ ∧ Takes Δ E σ τ := by
  induction E generalizing t with
  | nil => exact ⟨τ, h, fun _ => id⟩
  | cons frame E ih =>
    obtain ⟨σ, filled, takes⟩ := ih h
    cases frame <;> cases filled
    next o a => exact ⟨_, ‹_›, fun more new => takes more (.op1 ‹_› new)⟩
    next a o b => exact ⟨_, ‹Typed _ _ t _›, fun more new => takes more (.op2 ‹_› new (.extend ‹_› more))⟩
    next => exact ⟨_, ‹Typed _ _ t _›, fun more new => takes more (.op2 ‹_› (.extend ‹_› more) new)⟩
    next => exact ⟨_, ‹Typed _ _ t _›, fun more new => takes more (.ite new (.extend ‹_› more) (.extend ‹_› more))⟩
    next => exact ⟨_, ‹Typed _ _ t _›, fun more new => takes more (.attempt new (.extend ‹_› more))⟩

/-- The shape of a value of each type. -/
def Canonical (Δ : HeapTyping) (v : Term) : Ty → Prop
  | .unit => v = .const .unit
  | .bool => ∃ b, v = .const (.bool b)
  | .num => ∃ n, v = .const (.num n)
  | .text => ∃ s, v = .const (.text s)
  | .arrow _ _ => (∃ body, v = .lam body) ∨ ∃ n f, v = .Y n f
  | .pair _ _ => ∃ a b, v = .pair a b
  | .cell α => ∃ name, v = .const (.name name) ∧ Δ name = some (.cell α)
  | .chan α => ∃ name, v = .const (.name name) ∧ Δ name = some (.chan α)

theorem Typed.canonical (h : Typed Δ Γ v τ) (value : v.isValue) : Canonical Δ v τ := by
  cases h with
  | const c => cases c <;> simp [Canonical, *]
  | op1 o => cases o <;> simp [Term.isValue, Canonical] at value ⊢
  | op2 o => cases o <;> simp [Term.isValue, Canonical] at value ⊢
  | _ => simp [Term.isValue, Canonical] at value ⊢

def Result.HasType (Δ : HeapTyping) (τ : Ty) : Result Term → Prop
  | .ok v => Typed Δ [] v τ
  | .failed _ => True

/-- The type of the item, and of the result. -/
inductive Use.HasType (Δ : HeapTyping) : Use Term → Ty → Ty → Prop
  | read {α : Ty} : HasType Δ .read (.cell α) α
  | write {v : Term} {α : Ty} : Typed Δ [] v α → HasType Δ (.write v) (.cell α) .unit
  | send {v : Term} {α : Ty} : Typed Δ [] v α → HasType Δ (.send v) (.chan α) .unit
  | receive {α : Ty} : HasType Δ .receive (.chan α) α
  | close {α : Ty} : HasType Δ .close (.chan α) .unit

inductive Action.HasType (Δ : HeapTyping) : Action Term → Ty → Prop
  | skip : HasType Δ .skip .unit
  | new {item α} : Item.HasType Δ item α → HasType Δ (.new item) α
  | use {name how α σ} : Δ name = some α → Use.HasType Δ how α σ → HasType Δ (.use name how) σ
  | ask {question} : HasType Δ (.ask question) .num

def Next.HasType (Δ : HeapTyping) (τ : Ty) : Next Term Term Context → Prop
  | .done result => result.HasType Δ τ
  | .step after => Typed Δ [] after τ
  | .act action E => ∃ σ, action.HasType Δ σ ∧ Takes Δ E σ τ
  | .fork left right E => Typed Δ [] (plug E (.par left right)) τ
  | .stuck => False

namespace Reduction

theorem unwind_typed {kind : String} (h : Typed Δ [] (plug E (.failure kind)) τ) : (unwind kind E).HasType Δ τ := by
  cases E with
  | nil => trivial
  | cons frame E =>
    obtain ⟨σ, filled, takes⟩ := Typed.unplug (E := E) h
    cases frame with
    | attempt => cases filled with | attempt _ handler => exact takes.fill (.op2 .app handler (.const .text))
    | _ => exact takes.fill .failure

theorem unary_typed {o : Op1} (op : o.HasType α σ) (typed : Typed Δ [] v α) (value : v.isValue)
    (redex : (Term.op1 o v).isValue = false) (takes : Takes Δ E σ τ) : (unary E o v).HasType Δ τ := by
  have shape := typed.canonical value
  cases op with
  | fix => simp [Term.isValue, value] at redex
  | fst | snd =>
    obtain ⟨_, _, rfl⟩ := shape
    cases typed with | op2 o => cases o; exact takes.fill ‹_›
  | raise => obtain ⟨_, rfl⟩ := shape; exact unwind_typed (takes.fill .failure)
  | ref => exact ⟨_, .new (.cell typed), takes⟩
  | read => obtain ⟨_, rfl, name⟩ := shape; exact ⟨_, .use name .read, takes⟩
  | receive => obtain ⟨_, rfl, name⟩ := shape; exact ⟨_, .use name .receive, takes⟩
  | close => obtain ⟨_, rfl, name⟩ := shape; exact ⟨_, .use name .close, takes⟩
  | ask => obtain ⟨_, rfl⟩ := shape; exact ⟨_, .ask, takes⟩
  | nu =>
    obtain ⟨_, rfl⟩ := shape
    simp only [unary]
    split
    · exact takes.fill .failure
    · exact ⟨_, .new (.channel nofun), takes⟩

theorem binary_typed {o : Op2} {a b : Term} (op : o.HasType α β σ) (first : Typed Δ [] a α) (second : Typed Δ [] b β)
    (ha : a.isValue) (hb : b.isValue) (redex : (Term.op2 o a b).isValue = false) (takes : Takes Δ E σ τ) :
    (binary E o a b).HasType Δ τ := by
  have shape := first.canonical ha
  cases op with
  | pair => simp [Term.isValue, ha, hb] at redex
  | write => obtain ⟨_, rfl, name⟩ := shape; exact ⟨_, .use name (.write second), takes⟩
  | send => obtain ⟨_, rfl, name⟩ := shape; exact ⟨_, .use name (.send second), takes⟩
  | prim p =>
    have other := second.canonical hb
    cases p <;> obtain ⟨_, rfl⟩ := shape <;> obtain ⟨_, rfl⟩ := other <;> exact takes.fill (.const (by constructor))
  | app =>
    obtain ⟨_, rfl⟩ | ⟨n, _, rfl⟩ := shape
    · cases first with | lam body => exact takes.fill (body.instantiate second)
    · obtain _ | _ | _ | ⟨⟨⟩, f⟩ := first
      cases n with
      | zero => exact takes.fill second
      | succ => exact takes.fill (.op2 .app (.op2 .app f (.op1 .fix f)) second)

theorem inside_typed (h : Typed Δ [] (plug E t) τ) (redex : t.isValue = false) : (inside E t).HasType Δ τ := by
  induction t generalizing E with
  | const | lam => cases redex
  | par => exact h
  | var => obtain ⟨_, ⟨found⟩, _⟩ := h.unplug; cases found
  | op1 o a ih =>
    obtain ⟨_, typed, takes⟩ := h.unplug
    cases value : a.isValue <;> simp only [inside, value]
    · exact ih h value
    · cases typed with | op1 op typed => exact unary_typed op typed value redex takes
  | op2 o a b iha ihb =>
    obtain ⟨_, typed, takes⟩ := h.unplug
    cases ha : a.isValue <;> simp only [inside, ha]
    · exact iha h ha
    cases hb : b.isValue
    · exact ihb h hb
    · cases typed with | op2 op first second => exact binary_typed op first second ha hb redex takes
  | ite test a b ih =>
    obtain ⟨_, typed, takes⟩ := h.unplug
    cases value : test.isValue <;> simp only [inside, value]
    · exact ih h value
    · cases typed with | ite test => obtain ⟨_ | _, rfl⟩ := test.canonical value <;> exact takes.fill ‹_›
  | attempt body handler ih =>
    obtain ⟨_, typed, takes⟩ := h.unplug
    cases value : body.isValue <;> simp only [inside, value]
    · exact ih h value
    · cases typed with | attempt body => exact takes.fill body

theorem next_typed (h : Typed Δ [] t τ) : (next t).HasType Δ τ := by
  cases value : t.isValue <;> simp only [next, value]
  · exact inside_typed (E := []) h value
  · exact h

theorem resume_typed {result : Result Term} (takes : Takes Δ E σ τ) (more : Δ'.Extends Δ) (h : result.HasType Δ' σ) :
    Typed Δ' [] (resume E result) τ := by
  cases result with
  | ok => exact takes more h
  | failed => exact takes more .failure

end Reduction

end Lampi
