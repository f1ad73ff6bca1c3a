import Lean
import Lampi.Examples

/-!
# The audit

`lake env lean Audit.lean` fails if any definition or theorem of the model rests on an axiom other than Lean's own
three. An unfinished proof, and a proof that trusts the compiler, each show up as such an axiom.
-/

open Lean in
run_meta do
  let env ← getEnv
  let allowed := [``propext, ``Classical.choice, ``Quot.sound]
  let modules := (env.header.moduleNames.zip env.header.moduleData).filter (·.1.getRoot == `Lampi)
  let names := modules.flatMap (·.2.constNames) ++ env.constants.map₂.toArray.map (·.1)
  for name in names do
    for used in ← collectAxioms name do
      unless allowed.contains used do
        throwError "{name} rests on {used}"
  IO.println s!"{names.size} declarations rest on no axiom but {allowed}"
