"""Networks. Every layer takes any number of leading batch axes, with the features last."""
