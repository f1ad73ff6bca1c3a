"""Small images and PDFs, made for a test."""

from io import BytesIO
from random import Random

from PIL import Image


def image(width=40, height=40, format="PNG", seed=0):
    """Noise, so that no two are alike and none compresses. A large one is plain."""
    picture = Image.new("L", (width, height))
    if width * height <= 4_000_000:
        picture.frombytes(Random(seed).randbytes(width * height))
    picture.save(saved := BytesIO(), format)
    return saved.getvalue()


def pdf(*pages):
    """Each page holds one text."""
    count = len(pages)
    kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(count))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {count}/Kids[{kids}]>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for index, text in enumerate(pages):
        lines = "".join(f"({line}) Tj T* " for line in text.split("\n"))
        stream = f"BT /F 12 Tf 16 TL 72 720 Td {lines}ET"
        place = "/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
        objects.append(f"<</Type/Page{place}/Contents {5 + 2 * index} 0 R>>")
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
    body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, start=1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    return (
        f"{body}xref\n0 {size}\n{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()
    )
