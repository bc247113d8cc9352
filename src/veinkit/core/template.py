"""A biometric template, and its serialized form."""

import struct
import zlib
from dataclasses import dataclass, field
from typing import Self

from veinkit.core.errors import TemplateError

MAGIC = b"VEIN"
FORMAT_VERSION = 1
HEADER = struct.Struct("<4sH16s")  # Magic bytes, format version, extractor id.
CHECKSUM = struct.Struct("<I")  # CRC-32 of the header and the code.


@dataclass(frozen=True)
class Template:
    """The features of one capture, usable as a probe or as a reference. It is immutable.

    Attributes:
        extractor: The extractor id, as 32 hex digits. Only templates with equal ids can be compared.
        code: The features, in the method's own layout.
    """

    extractor: str
    code: bytes = field(repr=False)

    def to_bytes(self) -> bytes:
        """Return the serialized template. It is biometric data, and is not encrypted."""
        body = HEADER.pack(MAGIC, FORMAT_VERSION, bytes.fromhex(self.extractor)) + self.code
        return body + CHECKSUM.pack(zlib.crc32(body))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Return the template that `data`, a result of `to_bytes`, holds.

        Raises:
            TemplateError: `data` is not a template, is damaged, or has a newer format.
        """
        data = bytes(memoryview(data))
        if not data.startswith(MAGIC):
            raise TemplateError("these bytes are not a veinkit template.")
        body = data[: -CHECKSUM.size]
        checksum = data[-CHECKSUM.size :]
        if len(body) < HEADER.size or checksum != CHECKSUM.pack(zlib.crc32(body)):
            raise TemplateError("the template is truncated or damaged. Restore it, or extract it again.")
        _, version, extractor = HEADER.unpack_from(body)
        if version != FORMAT_VERSION:
            raise TemplateError(
                f"the template has format {version}, and this veinkit reads {FORMAT_VERSION}. "
                "Upgrade veinkit."
            )
        return cls(extractor.hex(), body[HEADER.size :])
