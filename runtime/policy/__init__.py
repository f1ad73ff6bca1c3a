"""What must happen to a request between the machine and the world. Every driver follows these same rules."""
