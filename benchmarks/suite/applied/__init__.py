"""Tasks written as applied users write them: in float64, in their own units, and paid in money.

Each module has an environment, and a `script`: the rule that a practitioner would use today.
"""
