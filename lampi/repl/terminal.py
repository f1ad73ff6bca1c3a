"""The prompt in a terminal: colours, completion, history and keys."""

import re
from collections.abc import Callable, Iterable, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.styles import Style

from calculus.builtins import BUILTINS
from calculus.library import prelude
from calculus.syntax.terms import KEYWORDS
from lampi.costs import money
from lampi.repl import shell as shell_commands
from lampi.repl import stepper as stepper_commands
from lampi.repl.commands import Commands
from lampi.repl.shell import Shell
from lampi.repl.syntax import COLOURS, in_open_text, tokens, unfinished
from runtime.journal.database import home

_STYLE = Style.from_dict(
    {kind: "ansi" + colour.replace("_", "") for kind, colour in COLOURS.items()}
    | {"prompt": "bold ansiblue", "rprompt": "ansibrightblack"}
)


def interact(shell: Shell) -> None:
    session = PromptSession[str](
        lambda: [("class:prompt", shell.prompt)],
        multiline=True,
        prompt_continuation=lambda width, *_: "..".ljust(width),
        lexer=_Colours(),
        completer=_Names(shell),
        complete_while_typing=False,
        reserve_space_for_menu=8,
        history=_history(),
        key_bindings=_keys(shell),
        style=_STYLE,
        rprompt=lambda: "" if get_app().is_done or get_app().current_buffer.text else _status(shell),
    )
    while not shell.finished:
        try:
            shell.handle(session.prompt())
        except KeyboardInterrupt:
            continue
        except EOFError:
            shell.handle("leave" if shell.stepper else ":quit")


def _status(shell: Shell) -> str:
    ledger = shell.world.ledger
    if shell.stepper:
        return f"→ next  ← back  ⏎ {shell.stepper.again}  help  leave"
    return "simulated" if shell.world.options.simulate else f"{money(ledger.spent)} of {money(ledger.budget)}"


def _history() -> History:
    try:
        path = home().with_name("history")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)


def _keys(shell: Shell) -> KeyBindings:
    keys = KeyBindings()
    stepping = Condition(lambda: shell.stepper is not None and not get_app().current_buffer.text)

    @keys.add("enter", filter=Condition(lambda: get_app().current_buffer.name == "DEFAULT_BUFFER"))
    def _(event: KeyPressEvent) -> None:
        """An input that breaks off gets another line. Once it has several, an empty one ends it."""
        buffer = event.current_buffer
        text, last = buffer.text, buffer.document.lines[-1]
        if in_open_text(text):
            buffer.newline(copy_margin=False)
        elif shell.stepper or ("\n" in text and not last.strip()):
            buffer.text = text.rstrip()
            buffer.validate_and_handle()
        elif unfinished(text) or (last.startswith(" ") and "\n" in text and buffer.document.is_cursor_at_the_end):
            buffer.newline()
            buffer.insert_text("" if "\n" in text else "  ")
        else:
            buffer.validate_and_handle()

    keys.add("escape", "enter")(lambda event: event.current_buffer.newline())

    @keys.add("left", filter=stepping)
    @keys.add("right", filter=stepping)
    def _(event: KeyPressEvent) -> None:
        event.current_buffer.text = word = "back" if event.key_sequence[0].key == "left" else "next"
        event.app.exit(result=word)

    return keys


class _Colours(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        lines = list(split_lines([(f"class:{kind}" if kind else "", piece) for kind, piece in tokens(document.text)]))
        return lambda number: lines[number] if number < len(lines) else []


class _Names(Completer):
    def __init__(self, shell: Shell) -> None:
        self.shell = shell

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor.lstrip()
        if path := re.fullmatch(r"(?::l|:load|:?save) +(.*)", text):
            yield from PathCompleter().get_completions(Document(path[1]), complete_event)
            return
        word = re.split(r"[^\w'#./]" if self.shell.stepper else r"[^\w']", text)[-1]
        for name, meaning in self._choices(text[: len(text) - len(word)]):
            if name.startswith(word):
                yield Completion(name, -len(word), display_meta=meaning)

    def _choices(self, before: str) -> Iterable[tuple[str, str]]:
        stepper, verb = self.shell.stepper, before.strip()
        if before == ":" or (stepper and not before):
            table: Commands = shell_commands.command if before else stepper_commands.command
            return [(found.names[0], found.run.__doc__ or "") for found in table.all]
        if stepper and verb in ("move", "m", "look", "l", "follow", "expire"):
            return [(process.name, "") for process in stepper.timeline.processes()]
        if stepper and verb in ("break", "clear"):
            return [(name, "") for name in sorted(stepper.landmarks())]
        own = [*(stepper.names() if stepper else ()), *self.shell.session.scope.definitions]
        known = dict.fromkeys([*own, *prelude(), *KEYWORDS], "")
        return sorted(({name: builtin.summary for name, builtin in BUILTINS.items()} | known).items())
