"""What one process cannot do alone: branches, channels, cells and calls."""
