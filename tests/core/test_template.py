import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from veinkit import Template, TemplateError

templates = st.builds(Template, st.binary(min_size=16, max_size=16).map(bytes.hex), st.binary(max_size=200))


@given(templates)
def test_a_template_round_trips_through_bytes(template):
    assert Template.from_bytes(template.to_bytes()) == template


@given(templates, st.data())
def test_a_flipped_bit_or_a_truncation_is_rejected(template, data):
    stored = bytearray(template.to_bytes())
    index = data.draw(st.integers(0, len(stored) - 1))
    with pytest.raises(TemplateError):
        Template.from_bytes(stored[:index])
    stored[index] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(TemplateError):
        Template.from_bytes(stored)


def test_the_stored_layout_is_the_documented_one():
    body = b"VEIN\x01\x00" + b"\xab" * 16 + b"code"
    assert Template("ab" * 16, b"code").to_bytes() == body + struct.pack("<I", zlib.crc32(body))


def test_a_newer_format_asks_for_an_upgrade():
    body = b"VEIN\x02\x00" + bytes(16)
    with pytest.raises(TemplateError, match=r"format 2.*Upgrade"):
        Template.from_bytes(body + struct.pack("<I", zlib.crc32(body)))


def test_repr_does_not_leak_the_code():
    assert "secret" not in repr(Template("ab" * 16, b"secret"))
