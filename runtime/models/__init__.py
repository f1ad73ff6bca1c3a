"""Models: where a name leads, what a call costs, what is sent, and how a reply is read."""
