"""What is wrong with a config. Faults are gathered, so that one run shows them all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from evalstore.errors import Invalid, Problem


class ConfigInvalid(Invalid):
    """A config has faults. Each is listed with its file and line."""

    code = "CONFIG_INVALID"

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> "ConfigInvalid":
        first, *others = problems = list(dict.fromkeys(problems))
        return cls(f"The config has {len(problems)} faults." if others else first.message, problems)


class Place(NamedTuple):
    """A file as the user would type it, and a line in it."""

    path: Path
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else str(self.path)

    def problem(self, message: str, field: str | None = None) -> Problem:
        return Problem(f"{self}: {message}", field, self.line)

    def fault(self, message: str, field: str | None = None) -> ConfigInvalid:
        return ConfigInvalid.of([self.problem(message, field)])


class Faults(list[Problem]):
    @contextmanager
    def gathered(self) -> Iterator[None]:
        try:
            yield
        except ConfigInvalid as error:
            self.extend(error.problems)

    def raise_any(self) -> None:
        if self:
            raise ConfigInvalid.of(self)
