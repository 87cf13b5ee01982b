"""What a person does on many pages."""

from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def field(scope, name):
    return scope.get_by_role("textbox", name=name, exact=True)


def choice(scope, name):
    return scope.get_by_role("combobox", name=name, exact=True)


def dialog(page):
    return page.locator("dialog[open]")


def rows(page):
    return page.locator("main table:not(dialog *) tbody tr")


def upload(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


async def visit(page, dataset, rest=""):
    await page.goto(f"/datasets/{dataset['id']}{rest}")


async def told(page, text):
    await expect(page.locator("#toasts")).to_contain_text(text)


async def agree(page, warning, verb):
    await expect(page.get_by_role("alertdialog")).to_contain_text(warning)
    await button(page.get_by_role("alertdialog"), verb).click()


async def pick(page, control, name, content):
    async with page.expect_file_chooser() as chooser:
        await control.click()
    await (await chooser.value).set_files(upload(name, content))


async def download(page, control):
    async with page.expect_download() as started:
        await control.click()
    return (await (await started.value).path()).read_bytes()


async def faults_of(page, screens):
    """What axe finds serious, and what overflows a phone or 1024 px. Each screen is a path, and a first step."""
    faults, axe = [], Axe()
    for path, prepare in screens.items():
        await page.goto(path)
        if prepare:
            await prepare()
        await expect(page.locator(".loading:visible")).to_have_count(0)
        # axe is slow, and finds at the middle width what it finds at the others.
        for scheme, width in (("dark", 380), (None, 1024), ("light", 1360)):
            await page.set_viewport_size({"width": width, "height": 900})
            if await page.evaluate("document.documentElement.scrollWidth") > width:
                faults.append((path, width, "overflows"))
            if not scheme:
                continue
            await page.emulate_media(color_scheme=scheme)
            for found in (await axe.run(page)).response["violations"]:
                if found["impact"] in ("serious", "critical"):
                    faults.append((path, scheme, found["id"], found["nodes"][0]["html"]))
    return faults


async def shows(page, region, *texts):
    """The region has the texts, none became an element, and axe finds nothing serious."""
    for text in texts:
        await expect(page.locator(region)).to_contain_text(text)
    await expect(page.locator(f"{region} img")).to_have_count(0)
    violations = (await Axe().run(page)).response["violations"]
    assert [found["id"] for found in violations if found["impact"] in ("serious", "critical")] == []
