"""Two runs in two threads, joined by a channel and a shared memory. Remove `simulate` to call a model."""

from threading import Thread

from lampi import Channel, Lam, Receive, Send, SharedMemory

tickets = Channel("tickets", capacity=10)
handbook = SharedMemory({"tone": "friendly"}, append_only=True)

intake = Send(Lam("intake", "Turn the complaint into a ticket."), tickets)
answer = Receive(tickets, handbook.wrap(Lam("support", "Answer the ticket.")), timeout=30)

Thread(target=lambda: intake("My kettle hums.", simulate=True)).start()
print(answer(simulate=True))
