"""`lampi trace`"""

import sys

import click

from lampi.commands.common import finish, json_option, reporting, say


@click.command("trace")
@click.argument("run", default="last")
@click.option("--html", metavar="FILE.html", help="Write the run as one self-contained page.")
@click.option("--check", is_flag=True, help="Only look for conflicts, and exit with 1 if there was one.")
@click.option("--library", is_flag=True, help="Show the steps inside library code too.")
@json_option
def command(run: str, html: str | None, check: bool, library: bool, as_json: bool) -> None:
    """Check a recorded run for conflicts, and open it in the stepper. RUN is an id, or `last`. Nothing is called."""
    from lampi import api
    from lampi.trace.conflicts import audit
    from lampi.trace.page import page, write
    from lampi.trace.recorded import timeline_of

    with reporting(as_json, run=None, steps=None, conflicts=[]):
        recording = api.recording(run)
        timeline, name = timeline_of(recording), recording.program.sources[0].name
        found, status = audit(timeline), timeline.outcome.status if timeline.outcome else "stopped"
        written = html and write(html, page(timeline, f"{name} · run {recording.id}", library=library))
        if as_json:
            conflicts = [conflict.to_json() for conflict in found.conflicts]
            report = {"status": status, "run": recording.id, "steps": timeline.frontier, "conflicts": conflicts}
            finish("conflict" if conflicts else "ok", {**report, "error": None})
        say(f"run {recording.id} of {name}: {status} after {timeline.frontier:,} steps; {found.summary}")
        for conflict in found.conflicts:
            say(conflict.render("conflict"))
        if written:
            say(f"wrote {written}")
        if check or html:
            finish("conflict" if check and found.conflicts else "ok")

        from lampi.repl.reading import at_terminal, converse
        from lampi.repl.shell import Shell
        from lampi.repl.stepper import refuse
        from runtime.options import Options

        shell = Shell(Options(simulate=True), at_terminal())
        shell.file, shell.only_steps, shell.library = name, True, library
        shell.visit(timeline, refuse)
        shell.handle(":step")
        sys.exit(converse(shell))
