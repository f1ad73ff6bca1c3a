# Patterns nest: the better of several proposals goes to a vote.
type: pipeline
agents:
  - type: consensus
    maxRounds: 2
    agents:
      architect: {systemPrompt: You care how the building looks.}
      builder: {systemPrompt: You care what the building costs.}
  - type: vote
    options: [no, yes]
    agents:
      mayor: {systemPrompt: Decide whether the town should fund this.}
      treasurer: {systemPrompt: Decide whether the town can afford this.}
