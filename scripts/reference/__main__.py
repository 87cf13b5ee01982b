"""`make reference` runs this. tests/system/test_reference.py fails while the pages differ from what it writes."""

from pathlib import Path

import click

from scripts.reference import commands, errors, metrics, python, routes, settings

_FOLDER = Path(__file__).parents[2] / "docs" / "reference"
_NOTICE = "<!-- Written by `make reference` from the code's docstrings and help texts. Edit those, not this page. -->"
_PAGES = {
    "commands.md": commands.page,
    "errors.md": errors.page,
    "events.md": routes.events_page,
    "metrics.md": metrics.page,
    "objects.md": routes.objects_page,
    "python.md": python.page,
    "routes.md": routes.routes_page,
    "settings.md": settings.page,
}


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default=_FOLDER)
def main(folder: Path) -> None:
    """Write the reference in FOLDER, which is by default docs/reference."""
    for name, blocks_of in _PAGES.items():
        (folder / name).write_text("\n\n".join(filter(None, [*blocks_of(), _NOTICE])) + "\n", "utf-8")


if __name__ == "__main__":
    main()
