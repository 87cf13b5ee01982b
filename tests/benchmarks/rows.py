"""Seeded examples. A plain one has a prompt of about 200 characters, an answer of 300 and four metadata fields."""

import csv
import json
import random
import string

RARE_TOPIC = "topic-7"
"""One example in a hundred has it."""
RARE_WORD = "zqxjvk"
"""One prompt in a thousand has it."""
RARE_WORDS = [RARE_WORD, "défaillance", "возврат", "退款政策"]
"""Those prompts have all of these."""
KINDS = ["plain", "long", "cjk", "chat", "wide"]
"""Prompts of 8,000 characters; Chinese text; inputs of four messages; 40 metadata fields, as CSV columns."""


def rows(count, seed=0, kind="plain"):
    rng = random.Random(seed)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5000)]
    words += ["café", "naïve", '"quoted"', "comma,", "so,", "and,", "line\nbreak"] * 5
    if kind == "cjk":
        words = ["".join(chr(rng.randrange(0x4E00, 0x9000)) for _ in range(len(word) // 2 + 1)) for word in words]

    def text(length):
        return " ".join(rng.choices(words, k=length))

    for number in range(count):
        prompt = text(1200 if kind == "long" else 31).capitalize()
        row = {
            "prompt": f"{prompt} {' '.join(RARE_WORDS)}?" if number % 1000 == 500 else f"{prompt}?",
            "expected_response": text(46) + ".",
            "metadata": {
                "topic": f"topic-{rng.randrange(100)}",
                "difficulty": rng.randint(1, 5),
                "language": rng.choice(["en", "fr", "de", "ja"]),
                "origin": f"conversation-{rng.randrange(count // 10 + 1)}",
            },
        }
        if kind == "wide":
            row["metadata"] |= {f"f{n}": rng.choice(words) if n % 2 else rng.randrange(1000) / 8 for n in range(36)}
        if kind == "chat":
            turns = [("system", text(12)), ("user", text(15)), ("assistant", text(15)), ("user", row.pop("prompt"))]
            row = {"input": [{"role": role, "content": content} for role, content in turns]} | row
        yield row


def write_file(path, count, kind="plain"):
    examples = rows(count, kind=kind)
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.writer(file)
            for number, row in enumerate(examples, 1):
                cells = row | row.pop("metadata") if kind == "wide" else row
                if number == 1:
                    writer.writerow(["sequence_number", *cells])
                writer.writerow([number, *(c if isinstance(c, str) else json.dumps(c) for c in cells.values())])
        elif path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in examples)
        else:
            file.writelines(("," if n else "[") + json.dumps(row) for n, row in enumerate(examples))
            file.write("]")
    return path
