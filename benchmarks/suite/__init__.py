"""The tasks on which Canter's defaults are chosen and scored."""
