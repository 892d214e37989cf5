"""The option groups and the parts that algorithms of several families hold."""
