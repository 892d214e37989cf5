"""One module for each way in which data sets are stored."""
