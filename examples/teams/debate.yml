type: debate
maxRounds: 4
agents:
  Transit League:
    tools:
      - {documents: ../documents/for_trams.md, description: The case for trams.}
  Ratepayers:
    systemPrompt: You want the cheapest transport that works.
    tools:
      - {documents: ../documents/for_buses.md, description: The case for buses.}
