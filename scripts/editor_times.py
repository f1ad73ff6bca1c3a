"""Times `lampi lsp` on a program of 300 lines: python scripts/editor_times.py

Each figure is the CPU time that the server's process takes from an edit to its answer, so other work on the machine
does not count. It needs the extra `lsp`, and Linux.
"""

import asyncio
import sys
from pathlib import Path
from statistics import median

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

URI, ROUNDS = "file:///timed.lampi", 7
PART = """
type Act{n} = Respond{n} Text | Replan{n} [Text] 1..3
agent judge{n} -> Act{n} {{ system: "Answer, or plan what is left.", max_tokens: 500 }}
agent worker{n} {{ system: "Carry out this step.", max_tokens: 500 }}
let stage{n} goal = at_most 3 (\\again notes.
  let (draft, doubt) = (worker{n} goal | worker{n} f"Doubt {{notes}}") in
  let seen = {{goal: goal, draft: draft, doubt: doubt}} in
  case judge{n} seen of
    Respond{n} answer -> answer,
    Replan{n} steps -> again (join "\\n" (pmap worker{n} steps))
  end) ""
"""
STAGES = range(27)
TEXT = "".join(PART.format(n=n) for n in STAGES) + "\nlet all = " + " >> ".join(f"stage{n}" for n in STAGES)
TEXT += "\nlet main goal = all goal"
LAST = TEXT.count("\n")


def cpu_seconds(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


async def main():
    client, published = LanguageClient("timer", "1"), asyncio.Queue()
    client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(sys.executable, "-m", "lampi", "lsp")
    await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
    client.text_document_did_open(lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(URI, "lampi", 0, TEXT)))
    pid, file = client._server.pid, lsp.TextDocumentIdentifier(URI)
    assert await client.text_document_code_lens_async(lsp.CodeLensParams(file))
    print(f"{LAST + 1} lines; start and first verdict: {cpu_seconds(pid) * 1000:.0f} ms")

    async def edit(text):
        while not published.empty():
            published.get_nowait()
        change = lsp.TextDocumentContentChangeWholeDocument(text)
        client.text_document_did_change(
            lsp.DidChangeTextDocumentParams(lsp.VersionedTextDocumentIdentifier(1, URI), [change])
        )
        return await published.get()

    async def verdict():
        await edit(TEXT)
        lenses = await client.text_document_code_lens_async(lsp.CodeLensParams(file))
        return lenses[0]

    on_all, on_stage = lsp.Position(LAST, 17), lsp.Position(4, 6)
    questions = {
        "a syntax error": lambda: edit(TEXT + " ("),
        "a type error": lambda: edit(TEXT + " + 1"),
        "no error, with the verdict": verdict,
        "hover on one stage": lambda: client.text_document_hover_async(lsp.HoverParams(file, on_stage)),
        "hover on all stages": lambda: client.text_document_hover_async(lsp.HoverParams(file, on_all)),
        "definition": lambda: client.text_document_definition_async(lsp.DefinitionParams(file, on_all)),
        "completion": lambda: client.text_document_completion_async(lsp.CompletionParams(file, on_all)),
        "formatting": lambda: client.text_document_formatting_async(
            lsp.DocumentFormattingParams(file, lsp.FormattingOptions(2, True))
        ),
    }
    for name, ask in questions.items():
        times = []
        for _ in range(ROUNDS):
            before = cpu_seconds(pid)
            assert await ask() is not None
            times.append((cpu_seconds(pid) - before) * 1000)
        print(f"{name:<28} median {median(times):4.0f} ms, worst {max(times):4.0f} ms")
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()


asyncio.run(main())
