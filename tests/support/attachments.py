"""Small real files, and the parts that carry them."""

import base64
import io
import struct
import wave
import zipfile
import zlib

PAGE = "The tenant keeps the hall clean and pays in time. " * 12


def encoded(data):
    return base64.b64encode(data).decode()


def data_url(mime, data):
    return f"data:{mime};base64,{encoded(data)}"


def pdf(*pages, trailer="", packed=None):
    """Each page is a text. `packed` is a compressed stream of drawing commands, for one more page."""
    streams = [
        (b"", b"BT /F 8 Tf 10 TL 20 780 Td " + b"".join(b"(%s) ' " % line for line in _lines(page)) + b"ET")
        for page in pages
    ] + [(b"/Filter /FlateDecode", packed)] * bool(packed)
    kids = b" ".join(b"%d 0 R" % (4 + 2 * at) for at in range(len(streams)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Count %d /Kids [%s] /MediaBox [0 0 612 792] >>" % (len(streams), kids),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    for keys, stream in streams:
        page = b"<< /Type /Page /Parent 2 0 R /Resources << /Font << /F 3 0 R >> >> /Contents %d 0 R >>"
        objects.append(page % (len(objects) + 2))
        objects.append(b"<< /Length %d %s >>\nstream\n%s\nendstream" % (len(stream), keys, stream))
    data, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    ending = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {trailer} >>\nstartxref\n{len(data)}\n%%EOF"
    return data + table + ending.encode()


def _lines(text):
    words = text.replace("(", "").replace(")", "").encode().split()
    return [b" ".join(words[at : at + 12]) for at in range(0, len(words), 12)]


def lease(pages, fact="The deposit is held by Quillon Trust."):
    """The fact is on its middle page."""
    return pdf(*(fact if number == pages // 2 else PAGE for number in range(pages)))


def png(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0)
    rows = zlib.compress(bytes((1 + (width + 7) // 8) * height))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


def wav(seconds):
    with wave.open(data := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000 * seconds))
    return data.getvalue()


def mp4(seconds):
    def box(body):
        return struct.pack(">I", len(body) + 4) + body

    header = box(b"mvhd" + struct.pack(">5I", 0, 0, 0, 1000, 1000 * seconds) + bytes(80))
    return box(b"ftypisom\0\0\0\0isom") + box(b"moov" + header) + box(b"mdat" + bytes(2000 * seconds))


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return data.getvalue()


def chat_file(data, name="lease.pdf", mime="application/pdf"):
    return {"type": "file", "file": {"filename": name, "file_data": data_url(mime, data)}}


def input_file(data, name, **more):
    return {"type": "input_file", "filename": name, "file_data": encoded(data), **more}


def source(mime, data):
    return {"type": "base64", "media_type": mime, "data": encoded(data)}


def text_document(text, **more):
    return {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}, **more}


def search_result(text):
    blocks = [{"type": "text", "text": text}]
    return {"type": "search_result", "source": "wiki/rent", "title": "Rent", "content": blocks}
