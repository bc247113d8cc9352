"""The path conventions of published datasets."""

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Layout:
    """How a published dataset encodes labels in its paths.

    Attributes:
        name: The dataset's published name.
        pattern: A regular expression for the end of an image's path, without the extension. Its groups are
            `subject` and `sample`, and optionally `finger`, `session`, `variant` and `derived`. The last
            matches the marker of a mask, a printed artifact or another image that is not a vein capture.
        session_names: Maps a value of the `session` group to the session's identifier, where they differ.
        default_variant: The variant to read if none is requested. Set only if all variants show the same
            captures.
        ignored_directory_pattern: A regular expression for subdirectories without vein captures.
    """

    name: str
    pattern: str
    session_names: dict[str, str] = field(default_factory=dict)
    default_variant: str | None = None
    ignored_directory_pattern: str | None = None

    def parse_labels(self, stem_path: str) -> dict[str, str] | None:
        """Return the lowercase groups of `pattern` in `stem_path`, or None if it does not match."""
        match = re.search(f"/{self.pattern}$", stem_path, re.IGNORECASE)
        if match is None:
            return None
        return {group: text.lower() for group, text in match.groupdict("").items()}

    def is_ignored(self, relative_path: str) -> bool:
        """Return whether `relative_path` is inside a directory that matches `ignored_directory_pattern`."""
        if self.ignored_directory_pattern is None:
            return False
        return bool(re.search(f"(^|/)({self.ignored_directory_pattern})/", relative_path, re.IGNORECASE))


LAYOUTS = (
    Layout(
        "FV-USM",
        r"(?P<session>[12])(st|nd)_session/(?P<variant>extractedvein|raw_data)/"
        r"(vein)?(?P<subject>\d+)_(?P<finger>[1-4])/(?P<sample>\d+)",
        default_variant="extractedvein",
    ),
    Layout(
        "HKPU",
        r"(?P<subject>\d+)_(?P<sample>\d+)_(?P<finger>f[12])_(?P<session>[12])(?P<derived>[_-][^/]*)?",
        ignored_directory_pattern="processed|[^/]*texture[^/]*",
    ),
    Layout("SDUMLA-HMT", r"(?P<subject>\d+)/(?P<finger>(left|right)/[a-z]+)_(?P<sample>\d+)"),
    Layout(
        "MMCBNU_6000",
        r"((?P<variant>captured images|rois)/)?"
        r"(?P<subject>\d+)/(?P<finger>[lr]_(fore|middle|ring))/(?P<sample>\d+)",
        default_variant="captured images",
    ),
    Layout(
        "UTFVP",
        r"(?P<subject>\d{4})_(?P<finger>[1-6])_(?P<sample>(?P<session>[1-4]))_\d{6}-\d{6}",
        session_names={"2": "1", "3": "2", "4": "2"},
    ),
    Layout(
        "VERA",
        r"((?P<variant>full|cropped)/)?(bf/|(?P<derived>pa)/)?\d+-[fm]/"
        r"(?P<subject>\d+)_(?P<finger>[lr])_(?P<sample>(?P<session>[12]))",
        default_variant="full",
        ignored_directory_pattern="pa",
    ),
    Layout(
        "PLUSVein-FV3",
        r"plus-fv3-(?P<variant>[a-z]+_(dorsal|palmar))_0*(?P<session>\d+)_"
        r"(?P<subject>\d+)_(?P<finger>\d+)_(?P<sample>\d+)",
    ),
    Layout(
        "THU-FVFDT",
        r"(?P<variant>fv\d)_(?P<session>train|test)/(?P<subject>\d+)/(?P<sample>\d+)",
        session_names={"train": "1", "test": "2"},
    ),
)
