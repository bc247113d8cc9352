"""Run the experiments of a paper, and report their results next to the published ones."""
