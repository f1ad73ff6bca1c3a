"""The prompt, and the stepper."""
