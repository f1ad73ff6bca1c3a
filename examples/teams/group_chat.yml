# lampi run examples/teams/group_chat.yml "Name a bakery" --simulate
type: groupchat
agents:
  - name: inventor
    systemPrompt: Suggest two names, with a reason for each.
  - name: sceptic
    systemPrompt: Say what is wrong with the names so far.
  - name: owner
    systemPrompt: Pick a name once one is good enough.
maxRounds: 6
termination:
  keywords: [DECIDED]
  by: [owner]
summary: true
runtime:
  costBudget: 0.50
