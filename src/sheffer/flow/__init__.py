"""The flow: steps are what users call, jobs make designs, and the rest change a workspace."""
