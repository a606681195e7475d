"""The flow: jobs make designs, stages change a workspace, and steps are what users call."""
