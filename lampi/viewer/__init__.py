"""Looking at a run: a timeline to move along, its states in words, and a page that shows them."""
