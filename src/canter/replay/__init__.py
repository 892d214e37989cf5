"""The replay buffer, with its priorities and its store of image frames."""
