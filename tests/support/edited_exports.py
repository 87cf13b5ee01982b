"""Random edits of an export whose examples share a prompt, with a record of which example each row came from."""

from typing import NamedTuple

PROMPT = "What animal is this?"
ANIMALS = "cat dog bird horse sheep otter zebra whale mouse llama tiger gecko bison crane moose lemur".split()  # noqa: SIM905
EDITS = ("insert", "delete", "shuffle", "correct", "rewrite", "reword", "renumber", "copy")


class Line(NamedTuple):
    origin: int | None
    """The sequence number of the example that it stands for."""
    id_of: int | None
    """The sequence number of the example whose id it has."""
    number: int | None
    prompt: str
    answer: str


def stored_lines(rng, *, has_labels, fewest=2):
    count = rng.randint(fewest, 8)
    answers = rng.choices(["yes", "no"], k=count) if has_labels else rng.sample(ANIMALS[:8], count)
    prompts = [PROMPT if rng.random() < 0.85 else f"Who painted {ANIMALS[n]}s in {n}?" for n in range(count)]
    return [Line(n, n, n, prompt, answer) for n, (prompt, answer) in enumerate(zip(prompts, answers, strict=True), 1)]


def edited(rng, lines, *, has_labels, numbers, edits=EDITS):
    """Up to five edits in any order. At the end the numbers are kept as they then are, renewed or dropped."""
    lines, fresh = list(lines), rng.sample(ANIMALS[8:], 8)

    def new_answer():
        return rng.choice(["yes", "no"]) if has_labels else fresh.pop()

    for _ in range(rng.randint(1, 5)):
        at = rng.randrange(len(lines))
        line = lines[at]
        match rng.choice(edits):
            case "insert":
                lines.insert(at + rng.randint(0, 1), Line(None, None, None, PROMPT, new_answer()))
            case "copy" if rng.random() < 0.3:
                lines.insert(at + rng.randint(0, 1), line._replace(origin=None, answer=new_answer()))
            # A copy that outlived its row would be an edit of that row.
            case "delete" if len(lines) > 1 and not (line.origin and sum(x.id_of == line.id_of for x in lines) > 1):
                del lines[at]
            case "correct" | "rewrite" if has_labels:
                lines[at] = line._replace(answer="no" if line.answer == "yes" else "yes")
            case "correct":
                lines[at] = line._replace(answer=f"a {line.answer}")
            case "rewrite":
                lines[at] = line._replace(answer=new_answer())
            case "reword":
                lines[at] = line._replace(prompt=line.prompt.rstrip("?") + "??")
            case "shuffle":
                rng.shuffle(lines)
            case "renumber":
                lines = [line._replace(number=n) for n, line in enumerate(lines, 1)]
    if numbers == "kept":
        return lines
    return [line._replace(number=n if numbers == "renewed" else None) for n, line in enumerate(lines, 1)]
