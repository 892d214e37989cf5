"""What any program needs from its system: files, optional packages, processes and signals."""
