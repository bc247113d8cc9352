"""The access terminal: read a camera, select one frame for each presentation, and act on the decision."""
