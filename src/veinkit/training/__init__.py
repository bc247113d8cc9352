"""Networks, their training and their export. The modules that import PyTorch need the `train` extra."""
