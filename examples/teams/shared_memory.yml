type: sequential
sharedMemory:
  initial: {season: autumn, route: ""}
agents:
  - name: guide
    systemPrompt: Plan a walking route, and save it under the key route.
    sharedMemory: true
    maxToolCalls: 2
  - name: quartermaster
    systemPrompt: Write a packing list for the route in the shared memory.
    sharedMemory: true
    maxToolCalls: 0
