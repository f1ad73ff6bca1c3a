"""What terms evaluate to, and the pure functions over those values."""
