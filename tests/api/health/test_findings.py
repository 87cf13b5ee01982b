"""The weighing of agents' votes, on tables that are too large to be worth storing."""

import numpy as np

from evalstore_api.health.findings import KINDS, UNREAD, Outcome, Trials, disputed, find

RIGHT = None


def kinds_in(examples):
    """Each example is, for each agent, an answer or a list of them. An answer is RIGHT or a number above 2."""
    rows = [
        (example, agent, agent, agent, Outcome.FAILED if answer else Outcome.PASSED, answer or UNREAD)
        for example, by_agent in enumerate(examples)
        for agent, answers in enumerate(by_agent)
        for answer in (answers if isinstance(answers, list) else [answers])
    ]
    *columns, answers = np.array(rows).T
    found = find(Trials(*columns), np.where(disputed(Trials(*columns)), answers, UNREAD))
    return {example: KINDS[kind] for example, kind in zip(found.example.tolist(), found.kind, strict=True)}


def suspects_in(examples):
    return [example for example, kind in kinds_in(examples).items() if kind == "suspectReference"]


def test_a_dataset_whose_references_are_all_shifted_is_all_suspect():
    assert len(suspects_in([[10 + n] * 3 for n in range(100)])) == 100


def test_agents_that_say_the_same_to_everything_make_nothing_suspect():
    assert suspects_in([[42] * 3] * 100) == []


def test_agents_that_guess_between_two_answers_agree_by_chance():
    is_right = np.random.default_rng(0).random((400, 3)) < 0.6
    guesses = [[RIGHT if right else 10 + n % 2 for right in row] for n, row in enumerate(is_right)]
    assert (suspects_in(guesses), "alwaysFails" in kinds_in(guesses).values()) == ([], True)


def test_strong_agents_outvote_a_weak_one_and_not_the_other_way_round():
    usual = [[RIGHT, RIGHT, *([RIGHT, 10 + n] if n % 2 else [10 + n, RIGHT])] for n in range(100)]
    assert suspects_in([[5, 5, RIGHT, 6], [RIGHT, 6, 5, 5], *usual]) == [0]


def test_the_best_evidence_comes_first():
    assert suspects_in([[5, 5, 6], [7, 7, 7], *[[RIGHT] * 3] * 20]) == [1, 0]


def test_a_noisy_agent_alone_makes_no_example_flaky_where_the_others_are_steady():
    steady, varying = [RIGHT, RIGHT], [RIGHT, 5]
    noise = [[varying, steady, steady]] * 30
    assert kinds_in([[varying, varying, steady], [steady, varying, steady], *noise]) == {0: "flaky", 1: "flaky"}


def test_a_rare_slip_is_not_flaky():
    assert kinds_in([[[5, *[RIGHT] * 9]], [[5, 5, *[RIGHT] * 8]]]) == {1: "flaky"}
