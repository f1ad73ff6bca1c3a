"""What a run writes down as it goes, and where that is kept."""
