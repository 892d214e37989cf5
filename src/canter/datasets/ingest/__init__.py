"""The steps that turn a reader's raw arrays into checked transitions."""
