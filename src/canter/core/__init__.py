"""The types that every other layer speaks: experience, spaces, options and the agent protocol."""
