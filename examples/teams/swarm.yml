type: swarm
agents:
  triage: {systemPrompt: Greet the guest and hand over at once., maxToolCalls: 1}
  kitchen: {description: Food and drink., systemPrompt: You take orders for room service., maxToolCalls: 1}
  housekeeping: {description: Towels and repairs., systemPrompt: You have rooms seen to., maxToolCalls: 1}
routes:
  kitchen: [triage]
  housekeeping: [triage]
