"""Pages that need no other file: of one run, and of many."""
