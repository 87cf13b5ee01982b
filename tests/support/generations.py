"""What the tests of generations share."""

import io
import itertools
import json
import re

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from tests.support.api_client import data
from tests.support.scripted_agents import replying


def prompts(*texts):
    return replying(json.dumps([{"prompt": text} for text in texts]))


def examples(*drafts):
    return replying(json.dumps({"examples": drafts}))


async def generate(api, count, into=None, *, wait=True, **options):
    path = f"/datasets/{into['id']}/examples/generate" if into else "/datasets/generate"
    response = await api.post(path, params={"wait": wait}, json={"numExamples": count, "focus": "Refunds"} | options)
    return data(response, 200 if wait else 202)


async def finished(api, generation):
    return data(await api.get(f"/generations/{generation['id']}?wait=true"))


def dataset_of(generation):
    return {"id": generation["datasetId"]}


def passage_in(request):
    """The document and the text that a request asks about."""
    return json.loads(re.search(r"^The passage.*\n(.*)", request.text, re.MULTILINE)[1])


def quoting():
    """Asks about the first line of the passage that it is given."""
    numbers = itertools.count(1)

    async def script(request):
        quotation = passage_in(request)["text"].splitlines()[0]
        wanted = itertools.islice(numbers, request.count)
        return json.dumps([{"prompt": f"Question {n}?", "reference_context": [quotation]} for n in wanted])

    return script


def handbook(sections, topic="Rule"):
    """Each section is three lines long, with the blank one after it, and makes one passage."""
    return "".join(f"{topic} {n} allows {n + 10} days.\n{'More on it. ' * 150}\n\n" for n in range(1, sections + 1))


def pdf_of(*pages, password=None):
    """A page has a line of text for each line that it is given."""
    writer = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    fonts = {NameObject("/F"): DictionaryObject({NameObject(key): NameObject(name) for key, name in font.items()})}
    for text in pages:
        page, stream = writer.add_blank_page(600, 800), DecodedStreamObject()
        lines = "".join(f"({line}) Tj T* " for line in text.splitlines())
        stream.set_data(f"BT /F 12 Tf 14 TL 50 750 Td {lines}ET".encode())
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): DictionaryObject(fonts)})
        page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(file := io.BytesIO())
    return file.getvalue()
