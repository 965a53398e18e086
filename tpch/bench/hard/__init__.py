"""Jobs that are made to be awkward: skew, ties, rare values and work that must stay on Spark."""
