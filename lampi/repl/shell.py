"""What the prompt does with each input."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from attrs import evolve

from calculus.check import admit
from calculus.diagnostics import Diagnostic, Label, LampiError, error
from calculus.reduction.beta import STRATEGIES, Strategy
from calculus.reduction.graph import reduction_graph
from calculus.reduction.normalizer import normalize
from calculus.syntax import terms as t
from calculus.syntax.scope import bound_names
from cek.requests import FREE
from lampi.costs import money
from lampi.files import open_file
from lampi.repl import graphs, questions, saving, traces
from lampi.repl.commands import Commands, split, whole_number
from lampi.repl.screen import Screen, code, plain
from lampi.repl.session import Entry, Session, entry_of
from lampi.repl.stepper import Answerer, Stepper, make_up
from lampi.repl.syntax import tokens
from lampi.repl.transitions import ROOM, UNCUT, Transition
from lampi.repl.world import World
from lampi.viewer.readback import source_of
from lampi.viewer.recorded import timeline_of_story
from lampi.viewer.timeline import Timeline
from lampi.viewer.views import Viewer, cost_of, in_own_code
from runtime.models.endpoints import DEFAULT_MODEL
from runtime.options import Options

command = Commands(":")
STEPS = 10_000_000
"""How far one input or one command goes, unless told otherwise."""
_TRACED = 1_000  # transitions that `:trace` prints at a time
_LISTED = 12  # names that a load lists


class Shell:
    def __init__(self, options: Options, at_terminal: bool = False, own_budget: bool = False) -> None:
        self.session, self.screen, self.world = Session(), Screen(), World(options, at_terminal)
        self.limit = STEPS if options.max_steps is None else options.max_steps
        self.stepper: Stepper | None = None
        self.file: str | None = None
        self.only_steps = self.library = self.finished = False
        self._own_budget = own_budget
        self._has_loaded = False
        self._graph: Callable[[], graphs.Dot] | None = None
        self._answerer: Answerer = self.world.answer

    @property
    def prompt(self) -> str:
        live = "" if self.world.options.simulate else " live"
        return f"step{live}> " if self.stepper else f"λ{live}> "

    def handle(self, text: str) -> None:
        """Nothing that goes wrong with an input ends the session."""
        try:
            name, argument = split(text.strip().removeprefix(":"))
            if text.lstrip().startswith(":") and not (self.stepper and (name == "help" or not command.get(name))):
                command.run(self, name, argument)
            elif self.stepper:
                self.stepper.handle(text.strip().removeprefix(":"))
            elif any(piece.strip() and kind != "comment" for kind, piece in tokens(text)):
                self.evaluate(self.session.read(text))
        except LampiError as problem:
            self.screen.problem(problem.diagnostic)
        except RecursionError:
            self.screen.problem(Diagnostic("limit", "this is nested too deeply"))
        except KeyboardInterrupt:
            self.world.interrupted = True
            self.screen.problem(Diagnostic("interrupted", "interrupted"), "stopped")
            if self.session.last:
                self.session.last.timeline.recover()
                if not self.stepper:
                    self.session.settle()
        self.world.record()

    def evaluate(self, entry: Entry, quiet: bool = False) -> bool:
        timeline = self._begin(entry)
        checked = self._admit(entry)
        with self.world.gently(timeline):
            stop = self.world.run(timeline, self.limit, checked)
        if stop and timeline.position >= self.limit:
            stop = Diagnostic("steps", f"there is no value after {self.limit:,} steps")
        return self._conclude(entry, timeline, stop, quiet)

    def show_source(self, source: str, after: str = "") -> None:
        self.screen.say(code(source), plain(after, "dim"))

    def visit(self, timeline: Timeline, answerer: Answerer = make_up) -> None:
        """Make a run from elsewhere the one that `:step` opens."""
        self._close_stepper()
        self.world.release()
        self.session.visit(timeline)
        self._answerer = answerer

    def leave(self) -> None:
        """The file of a story is loaded only now, since its definitions may make calls and a story must make none."""
        self._close_stepper()
        self.finished = self.only_steps
        last, answerer = self.session.last, self._answerer
        if self.file and last and last.entry is None and not (self._has_loaded or self.finished):
            self.handle(":load")
            if self.session.last is None:  # or else the load failed, and `:step` opens that
                self.visit(last.timeline, answerer)

    @command("step s", "[EXPR]")
    def step(self, text: str) -> None:
        """step through an input; alone, through the last input or counterexample"""
        if text or not self.session.last:
            self._begin(self._read(text))
        assert self.session.last
        timeline = self.session.last.timeline
        succeeds = timeline.outcome and timeline.outcome.status == "ok"
        self.stepper = self.stepper or Stepper(self, timeline, self._answerer)
        self.stepper.open(0 if succeeds else timeline.frontier)

    @command("trace", "[EXPR]")
    def trace(self, text: str) -> None:
        """print every transition of an input; alone, go on with the last one"""
        if text or not self.session.last:
            self._begin(self._read(text))
        assert self.session.last
        timeline, entry = self.session.last.timeline, self.session.last.entry
        stepper = self.stepper or Stepper(self, timeline, self._answerer)
        piped, width, room = self.screen.piped, self.screen.width, ROOM
        rows = UNCUT if piped else 8
        of_a_state = (UNCUT, UNCUT) if piped else (width // 3, 4)
        with self.world.gently(timeline):
            timeline.goto(0 if timeline.outcome else timeline.position)
            for _ in range(_TRACED):
                if not (self.library or in_own_code(timeline)):
                    stepper.run(lambda: in_own_code(timeline))
                if timeline.outcome or timeline.halted or room <= 0:
                    break
                told, transition = len(timeline.events), Transition.next_in(stepper.viewer(*of_a_state))
                self.screen.transition(transition)
                room -= len(transition.state)
                stepper.run(None, 1)
                self.screen.events(stepper.viewer(), timeline.events, told, rows)
        if not timeline.outcome:
            self.screen.note(f"paused at step {timeline.position:,}; `:trace` goes on, and `:step` looks around")
        elif entry and not self.stepper:
            self._conclude(entry, timeline, None, False)
        else:
            self.screen.state(stepper.viewer(rows=rows), whole=piped)

    @command("type t", "EXPR")
    def type(self, text: str) -> None:
        """the type of an expression, and the effects of running or calling it"""
        term = questions.expression(self.session, text)
        report = questions.report_on(self.session.scope, term, self.world.options)
        self.screen.say(code(report.type), plain(f" ! {{{', '.join(report.effects)}}}", "dim"))

    @command("cost", "[EXPR]")
    def cost(self, text: str) -> None:
        """the most that an expression, or `main`, can cost, and whether it can race"""
        term = questions.expression(self.session, text or self._main())
        self.screen.say(questions.report_on(self.session.scope, term, self.world.options).render())

    @command("verify v", "[EXPR]")
    def verify(self, text: str) -> None:
        """explore every schedule and every answer of an expression, or of `main`"""
        from proofs.explore import chart, verify

        program = questions.as_main(self.session.scope, questions.expression(self.session, text or self._main()))
        self._graph = lambda: graphs.of_states(chart(program))
        verdict = verify(program)
        self.screen.say(verdict.render())
        if verdict.story:
            self.visit(timeline_of_story(program, verdict.story))
            self.screen.note("`:step` opens this run in the stepper")

    @command("normalize n", "[--steps] EXPR")
    def normalize(self, text: str) -> None:
        """the β-normal form of a term; with --steps, each reduction"""
        flags: list[str] = []
        while (word := split(text)[0]).startswith("--") and word[2:].isalpha():
            flags, text = [*flags, word[2:]], split(text)[1]
        if not text or set(flags) - {"steps", *STRATEGIES}:
            hint = f"with --steps, the strategies are {', '.join(f'--{name}' for name in STRATEGIES)}"
            raise error("config", "write `:normalize EXPR` or `:normalize --steps EXPR`", hint=hint)
        scope = self.session.scope
        term = questions.open_term(scope, text, inline=bool(flags))
        strategy = cast(Strategy, next((flag for flag in flags if flag != "steps"), "normal"))
        self._graph = lambda: graphs.of_reductions(reduction_graph(questions.open_term(scope, text, True), strategy))
        if not flags:
            return self.show_source(str(normalize(term, self.limit)))
        for rule, shown in questions.reductions(term, strategy):
            self.screen.say(plain(f"{rule:<5}", "dim"), code(shown))

    @command("load l", "[FILE]")
    def load(self, path: str) -> None:
        """add the definitions of a program or a YAML team; alone, of the same file again"""
        path = path.strip('"') or self.file or ""
        if not path:
            raise error("config", "write `:load FILE`")
        self.file = path if os.path.exists(path) else self.file
        self._has_loaded = True
        loaded = open_file(path)
        if "budget" in loaded.options and not self._own_budget:
            self.world.ledger.budget = Options(budget=loaded.options["budget"]).budget
        if self.evaluate(entry := entry_of(loaded.program), quiet=True):
            names = entry.own_names
            more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
            self.screen.note(f"loaded {path}: {', '.join(names[:_LISTED]) or 'nothing of its own'}{more}")
            self.session.drop()

    @command("save", "FILE")
    def save(self, path: str) -> None:
        """write the last run as .html, .json or .tex, or the graph of the last :normalize or :verify as .dot"""
        path = path.strip('"')
        ending = os.path.splitext(path)[1].lower()
        if saving.is_for_a_graph(path):
            if self._graph is None:
                raise error("config", "there is no graph yet", hint="`:normalize` and `:verify` each make one")
            return self.screen.note(saving.save_graph(path, self._graph()))
        if ending not in (".html", ".htm", ".json", ".tex"):
            raise error("config", f"the file's name must end in .html, .json, .tex or .dot, and `{path}` does not")
        if not self.session.last:
            raise error("config", "nothing has been run yet")
        timeline = self.session.last.timeline
        with self.world.gently(timeline):
            text, remark = self._written(timeline, ending)
        saving.write(path, text)
        self.screen.note(f"wrote {path}{remark}")

    @command("live", "[MODEL]")
    def live(self, model: str) -> None:
        """call real models from now on, under the budget"""
        self.world.switch(simulate=False, model=model)
        self.screen.note(f"agents call {self.world.options.model or DEFAULT_MODEL}, unless they name a model")
        self.budget("")

    @command("simulate", "[--real-tools]")
    def simulate(self, option: str) -> None:
        """call no model from now on, as at the start, and no tool that may change the world"""
        if option not in ("", "--real-tools"):
            raise error("config", f"`:simulate` has no option `{option}`", hint="it takes only --real-tools")
        self.world.switch(simulate=True, real_tools=bool(option))
        self.screen.note("agents are simulated" + ", and tools really run" * bool(option))

    @command("budget", "[USD]")
    def budget(self, amount: str) -> None:
        """what this session has spent, and the most that it may"""
        ledger = self.world.ledger
        if amount:
            ledger.budget, self._own_budget = Options(budget=amount).budget, True
        self.screen.note(f"{money(ledger.spent)} spent of a budget of {money(ledger.budget)}")

    @command("limit", "[N]")
    def limit_(self, steps: str) -> None:
        """how many steps an input or a command takes before it pauses"""
        self.limit = max(1, whole_number(steps)) if steps else self.limit
        self.screen.note(f"the limit is {self.limit:,} steps")

    @command("help h ?")
    def help(self, _: str) -> None:
        """this list; in the stepper, its own"""
        self.screen.say("Type an expression, or declarations such as `let`, `agent`, `shared` and `import`.")
        self.screen.table(command.rows())

    @command("quit q")
    def quit(self, _: str) -> None:
        """leave, as Ctrl-D does"""
        self.finished = True

    def close(self) -> None:
        self.world.close()
        if self.world.ledger.spent or self.world.log.cost.output_tokens:
            self.screen.note(f"this session: {money(self.world.ledger.spent)}")

    def _written(self, timeline: Timeline, ending: str) -> tuple[str, str]:
        """The text of a file, and what there is to say of it."""
        defined = self.session.scope.values
        if ending not in (".json", ".tex"):
            from lampi.viewer.page import page

            return page(timeline, self.file or "lampi", defined, self.library), ""
        found = traces.listing(timeline, defined, self.library, typeset=ending == ".tex")
        remark = f", with only the first {len(found.lines):,} transitions" if found.status == "cut" else ""
        return traces.as_latex(found) if ending == ".tex" else traces.as_json(found), remark

    def _main(self) -> str:
        if "main" not in self.session.scope.definitions:
            raise error("config", "this needs an expression, since there is no `main`", hint="`:load FILE` gives one")
        return "main"

    def _read(self, text: str) -> Entry:
        self._close_stepper()  # which may change what is defined
        return self.session.read(text or self._main())

    def _begin(self, entry: Entry) -> Timeline:
        self._close_stepper()
        timeline, start = self.session.begin(entry)
        self._answerer = self.world.answer
        self.world.serve(timeline, start)
        return timeline

    def _close_stepper(self) -> None:
        stepper, last, self.stepper = self.stepper, self.session.last, None
        if stepper and last and last.entry and not self.session.settle() and last.entry.term is None:
            self.screen.note("it did not reach its value, so nothing is defined")

    def _admit(self, entry: Entry) -> bool:
        """An input that fails the checks still runs, after a warning."""
        scope = self.session.scope.declaring(entry)
        own = entry.own
        nameless = [binding.value for binding in own.bindings if not bound_names(binding.pattern)]
        term = entry.term or t.Tuple((*map(t.Var, own.names), *nameless, t.Lit(None)))
        try:
            if entry.term or any(binding.signature or not isinstance(binding.value, t.Lam) for binding in own.bindings):
                admit(scope.program(term), term)
            else:  # nothing runs, so there is no more to check
                questions.type_of(scope, term)
        except LampiError as problem:
            found = problem.diagnostic
            typed_here = found.span and found.span.source.name.startswith("<")
            where = f" ({found.span})" if found.span and not typed_here else ""
            self.screen.note(f"{'no type' if found.kind == 'type' else 'unchecked'}: {found.message}{where}")
            return False
        return True

    def _conclude(self, entry: Entry, timeline: Timeline, stop: Diagnostic | None, quiet: bool) -> bool:
        outcome, succeeded = timeline.outcome, self.session.settle()
        scope, width = self.session.scope, self.screen.width
        if outcome and outcome.error:
            hint = f"{outcome.error.hint}\n`:step` opens the run where it ended".strip()
            self.screen.problem(evolve(outcome.error, hint=hint), outcome.status.replace("failed", "error"))
        elif stop:
            labels = stop.labels or (Label(Viewer(timeline).span(timeline.mover), "it had got this far"),)
            hint = f"{stop.hint}\n`:step` opens the run where it stands, and `continue` goes on".strip()
            self.screen.problem(evolve(stop, labels=labels, hint=hint), "stopped")
        elif outcome and entry.term:
            self.show_source(source_of(outcome.result, scope.values, width), self._typing(entry.term))
        elif not quiet:
            for name in entry.own_names:
                line, written = [plain(name), plain(self._typing(t.Var(name)), "dim")], scope.definitions[name].binding
                if name in scope.values and not isinstance(written.value, t.Lam | t.Agent | t.Tool):
                    line.append(code(f" = {Viewer(timeline, scope.values, limit=width).value(scope.values[name])}"))
                self.screen.say(*line)
        if timeline.cost != FREE:
            self.screen.note(f"({cost_of(timeline)})")
        if self.world.run_id:
            self.screen.note(f"recorded as run {self.world.run_id}")
        return succeeded

    def _typing(self, term: t.Term) -> str:
        with suppress(LampiError):
            return f" : {questions.type_of(self.session.scope, term)}"
        return ""
