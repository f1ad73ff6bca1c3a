"""What some bytes are, and the most tokens that a model makes of them.

An image is billed by its pixels, and a PDF by the text of its pages with a picture of each. A few bytes can hold much
of either, so the size of a file bounds nothing. The figures here cover the rules that providers publish:

- Claude makes a token of each 28 by 28 pixels, and scales an image down to at most 4,784 tokens.
- OpenAI makes one of each 32 by 32 pixels, times a factor of the model's. Where that is as much as 2.46, the image is
  scaled down to 1,536 such patches. Its other models charge less, by tiles, but for the one in `picture_weight`.
- Gemini makes 258 of each tile of 768 by 768 pixels, or else a fixed number of at most 2,240.
"""

from contextlib import closing
from io import BytesIO
from math import ceil
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from calculus import limits

if TYPE_CHECKING:
    from PIL.Image import Image

PDF, TEXT = "application/pdf", "text/plain"
_MAGIC = {
    b"%PDF-": PDF,
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}
_NEVER_TEXT = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp")
PICTURE = 6500
"""Tokens for an image of any size that the provider scales down, with room for a model that has no published rule."""
_PIXELS_A_TOKEN = 500  # where it is not scaled down
HEAVIEST = 8
_PDFIUM = Lock()  # it may be used by one thread at a time


class Unusable(ValueError):
    """Its text goes on from the file's name, as in "a.png is damaged"."""

    def __init__(self, problem: str, hint: str = "", kind: str = "config") -> None:
        super().__init__(problem)
        self.hint, self.kind = hint, kind


class Content(NamedTuple):
    media_type: str
    data: bytes
    tokens: int


def examine(name: str, data: bytes) -> Content:
    """Raises Unusable. A text comes back with no byte-order mark, and with plain line ends."""
    if len(data) > limits.FILE_BYTES:
        raise Unusable(f"is larger than {limits.FILE_BYTES // 10**6} MB", "send a part of it, or compress it", "limit")
    media_type = "image/webp" if data[:4] + data[8:12] == b"RIFFWEBP" else None
    media_type = media_type or next((found for magic, found in _MAGIC.items() if data.startswith(magic)), None)
    if media_type == PDF or (media_type is None and name.lower().endswith(".pdf")):  # readers allow a preamble
        return Content(PDF, data, _pdf_tokens(data))
    if media_type:
        return Content(media_type, data, _image_tokens(data))
    if name.lower().endswith(_NEVER_TEXT):
        raise Unusable("is not the image that its name says", "save it again as PNG, JPEG, GIF or WebP")
    text = _text(data).encode()
    return Content(TEXT, text, len(text))


def picture_weight(model: str) -> int:
    """How many times the tokens of `examine` a model may make of an image or a PDF.

    gpt-4o-mini bills up to 48,169 for an image, so that it costs what it does on gpt-4o.
    """
    return HEAVIEST if "gpt-4o-mini" in model else 1


def _text(data: bytes) -> str:
    try:
        if b"\0" not in data:
            return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        pass
    hint = "a file must be a PDF, an image in PNG, JPEG, GIF or WebP, or text with the encoding UTF-8"
    raise Unusable("is no kind of file that a model takes", hint)


def _image_tokens(data: bytes) -> int:
    from PIL import Image

    too_large = Unusable(f"has more than {limits.IMAGE_SIDE:,} pixels on a side", "scale it down", "limit")
    try:
        with Image.open(BytesIO(data)) as image:  # it reads only the header
            width, height = image.size
            if max(width, height) <= limits.IMAGE_SIDE:
                _read_to_the_end(image)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    except (OSError, ValueError, SyntaxError):  # the last is Pillow's for a bad checksum
        raise Unusable("is a damaged image") from None
    if max(width, height) > limits.IMAGE_SIDE:
        raise too_large
    return max(PICTURE, ceil(width * height / _PIXELS_A_TOKEN))


def _read_to_the_end(image: "Image") -> None:
    """A download that was cut short has a sound header. This finds it without making a large picture."""
    if image.format == "PNG":
        image.verify()
    elif image.format != "WEBP":  # whose length is checked when it is opened
        image.draft(None, (1, 1))
        image.load()


def _pdf_tokens(data: bytes) -> int:
    import pypdfium2

    tokens = 0
    try:
        with _PDFIUM, closing(pypdfium2.PdfDocument(data)) as document:
            if len(document) > limits.PDF_PAGES:
                problem = f"has {len(document):,} pages, and the limit is {limits.PDF_PAGES}"
                raise Unusable(problem, "split it into several files", "limit")
            for page in document:
                with closing(page), closing(page.get_textpage()) as text:
                    tokens += PICTURE + len(text.get_text_range().encode(errors="replace"))
    except pypdfium2.PdfiumError as problem:
        raise Unusable("needs a password" if "password" in str(problem) else "is a damaged PDF, or none") from None
    return tokens
