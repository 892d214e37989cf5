"""The commands and their flags. Each imports its work only when run, so that --help is quick."""
