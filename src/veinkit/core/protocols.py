"""Names of evaluation protocols and subject selections. `veinkit --help` imports this module."""

from typing import Literal

ProtocolName = Literal["all-pairs", "cross-session", "random-split", "fv300", "open-set", "nom", "given"]
"""A rule that divides a dataset into training, validation, enrollment and test splits."""

SubjectSelection = Literal["all", "odd", "even"]
"""The subjects of a dataset to use, by the parity of their numbers."""
