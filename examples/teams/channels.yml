# One writer's answer reaches two readers, who work at once.
type: parallel
agents:
  reporter:
    systemPrompt: Write a short news item.
    channel_out: news
  french:
    systemPrompt: Translate into French.
    channel_in: news
  korean:
    systemPrompt: Translate into Korean.
    channel_in: news
channels:
  news:
    capacity: 1
    allowed_agents: [reporter, french, korean]
