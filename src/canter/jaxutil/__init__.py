"""The use of JAX that is not particular to RL: set-up, keys, devices and compiled programs."""
