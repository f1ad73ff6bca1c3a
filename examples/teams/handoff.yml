type: handoff
selector:
  systemPrompt: You are the switchboard of a hotel.
registry:
  kitchen:
    description: food and drink
    systemPrompt: You take orders for room service.
  housekeeping:
    description: towels, cleaning and repairs
    systemPrompt: You arrange for rooms to be seen to.
fallback:
  name: reception
  systemPrompt: You help guests with anything else.
