"""Tables: reading them, their columns as real values, and the split into training and test rows."""
