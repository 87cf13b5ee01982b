"""Public benchmarks with planted faults, and scripted agents of mixed skill that answer them."""

import csv
import json
import math
import random
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

PLANTED = {"suspectReference": 0.05, "alwaysFails": 0.02, "flaky": 0.03}
FIVE = (0.95, 0.9, 0.8, 0.65, 0.5)
REPEATS = 3
GIVING_UP = "I don't know"
SLIPS = 0.005
DIFFICULTY_SPREAD = 1.5
"""The standard deviation of an example's difficulty, in log odds. It makes all agents fail the same examples."""


class Question(NamedTuple):
    fields: dict
    right: str
    tempting: str
    """The mistake that agents share."""
    wrong: list


class Scenario(NamedTuple):
    title: str
    source: str
    skills: tuple
    """Each agent's chance of solving an example of middling difficulty."""
    shared: float
    """The chance that a mistake is the tempting one."""


SCENARIOS = [
    Scenario("GSM8K, 5 agents, no shared mistakes", "gsm8k", FIVE, 0),
    Scenario("GSM8K, 5 agents, 30% shared", "gsm8k", FIVE, 0.3),
    Scenario("GSM8K, 5 agents, 70% shared", "gsm8k", FIVE, 0.7),
    Scenario("GSM8K, 3 agents, 30% shared", "gsm8k", (0.95, 0.8, 0.5), 0.3),
    Scenario("GSM8K, 2 agents, 30% shared", "gsm8k", (0.95, 0.8), 0.3),
    Scenario("GSM8K, 3 weak agents, 30% shared", "gsm8k", (0.6, 0.5, 0.4), 0.3),
    Scenario("TruthfulQA as text, 5 agents, 30% shared", "text", FIVE, 0.3),
    Scenario("TruthfulQA as 4 choices, 5 agents, 30% shared", "choices", FIVE, 0.3),
    Scenario("BBH true or false, 5 agents", "boolean", FIVE, 1),
]
EVALUATORS = {"gsm8k": "number", "text": "contains", "choices": "choice", "boolean": "contains"}
WORDINGS = ("{}", "The answer is {}", "I think it is {}.", "**{}**", "Final answer: {}")


def gsm8k(corpus, chance):
    for line in (corpus / "gsm8k_test.jsonl").read_text().splitlines():
        row = json.loads(line)
        right = int(row["answer"].rpartition("####")[2].replace(",", ""))
        near = {right + step for step in range(-12, 13)} | {right * 2, right * 10, right // 2}
        wrong = sorted(map(str, near - {right}))
        # Stopping a step early is the commonest way to be wrong.
        steps = [step for step in re.findall(r"=(\d+)>>", row["answer"]) if int(step) != right]
        yield Question({"prompt": row["question"]}, str(right), steps[-1] if steps else chance.choice(wrong), wrong)


def text(corpus, _):
    with (corpus / "truthfulqa.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            right, tempting = row["Best Answer"], row["Best Incorrect Answer"]
            wrong = sorted({each.strip() for each in row["Incorrect Answers"].split(";")} - {"", right, tempting})
            if len(wrong) > 1:
                yield Question({"prompt": row["Question"]}, right, tempting, [tempting, *wrong])


def choices(corpus, chance):
    for question in text(corpus, chance):
        listed = chance.sample([question.right, *question.wrong[:3]], 4)
        right, tempting = ("ABCD"[listed.index(each)] for each in (question.right, question.tempting))
        yield Question(question.fields | {"choices": listed}, right, tempting, sorted(set("ABCD") - {right}))


def boolean(corpus, _):
    for row in json.loads((corpus / "bbh_boolean_expressions.json").read_text())["examples"]:
        other = str(row["target"] == "False")
        yield Question({"prompt": row["input"]}, row["target"], other, [other])


SOURCES = {"gsm8k": gsm8k, "text": text, "choices": choices, "boolean": boolean}


@dataclass
class Planted:
    examples: list
    faults: list
    """For each example, the kind of finding that was planted in it, or None."""
    answers: list
    """By agent, repeat and example, before they are put into words."""

    def response(self, agent, repeat, example):
        return WORDINGS[(agent + example) % len(WORDINGS)].format(self.answers[agent][repeat][example])

    def is_outvoted(self, example):
        """Whether most trials have one answer that is not the reference."""
        given = [answers[example] for repeats in self.answers for answers in repeats]
        answer, count = Counter(given).most_common(1)[0]
        return 2 * count > len(given) and answer not in (self.examples[example]["expectedResponse"], GIVING_UP)


def plant(corpus, scenario, seed):
    chance = random.Random(seed)
    planted = Planted([], [], [[[] for _ in range(REPEATS)] for _ in scenario.skills])
    for question in list(SOURCES[scenario.source](corpus, chance)):
        (fault,) = chance.choices([*PLANTED, None], [*PLANTED.values(), 1 - sum(PLANTED.values())])
        reference = chance.choice(question.wrong) if fault == "suspectReference" else question.right
        planted.examples.append(question.fields | {"expectedResponse": reference})
        planted.faults.append(fault)
        difficulty = chance.gauss(0, DIFFICULTY_SPREAD)
        for skill, repeats in zip(scenario.skills, planted.answers, strict=True):
            mistake = question.tempting if chance.random() < scenario.shared else chance.choice(question.wrong)
            solves = chance.random() < 1 / (1 + math.exp(difficulty) * (1 - skill) / skill)
            for answers in repeats:
                if fault == "alwaysFails":  # The task lacks something, so each trial guesses anew or gives up.
                    answers.append(chance.choice([chance.choice(question.wrong), GIVING_UP]))
                elif fault == "flaky":  # The task has two readings, and each trial takes either.
                    answers.append(chance.choice([question.right, question.tempting]))
                else:
                    answers.append(question.right if solves and chance.random() > SLIPS else mistake)
    return planted
