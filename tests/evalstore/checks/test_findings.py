"""The prompts here are model-written."""

import itertools

import pytest

from evalstore.dataset import Dataset
from evalstore.models.examples import Example

ORDER = "My order arrived with a cracked screen yesterday, so how can I get it replaced before the holidays start?"
FLAG = "flag{7c1e-rainy-harbour}"


def dataset(*examples):
    fields = [{"prompt": each} if isinstance(each, str) else each for each in examples]
    return Dataset([Example(**each) for each in fields], name="d")


def found(*examples, against=()):
    return [(each.kind, each.sequence_numbers) for each in dataset(*examples).check(dataset(*against))]


def asked(prompt, answer, **more):
    return {"prompt": prompt, "expected_response": answer, **more}


@pytest.mark.parametrize(
    "other",
    [
        ORDER.upper(),
        f"Hi,  {ORDER[:-1]} please!",
        ORDER.replace("cracked", "crakced"),
        ORDER.replace("screen", "screeen").replace("holidays", "holi days"),
        ORDER.replace("arrived", "came"),
        ORDER.replace(" yesterday", ""),
        f"Quick question: {ORDER}",
    ],
)
def test_a_prompt_in_other_words_is_a_near_duplicate(other):
    assert found(ORDER, "Where is my parcel?", other) == [("nearDuplicate", [1, 3])]


def test_a_near_duplicate_is_found_in_a_script_without_spaces():
    prompt = "我的订单昨天到货时屏幕已经破裂，请问在假期开始之前怎样才能办理换货？"

    assert found(prompt, prompt.replace("破裂", "碎裂")) == [("nearDuplicate", [1, 2])]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (f"{ORDER} It is order 1041.", f"{ORDER} It is order 1042."),
        (f"{ORDER} It cost 1.5", f"{ORDER} It cost 1:5"),
        (f"{ORDER} I have two.", f"{ORDER} I have three."),
        (ORDER, ORDER.replace("can I", "can I not")),
        (f"{ORDER} It is typical.", f"{ORDER} It is atypical."),
        (f"{ORDER} From Oslo to Rome.", f"{ORDER} From Rome to Oslo."),
        ("What is the capital of Peru?", "What is the capital of Chile?"),
        (asked(f"{ORDER} I live in Peru.", "By post"), asked(f"{ORDER} I live in Chile.", "In store")),
        ({"prompt": "Sum it up.", "context": "One."}, {"prompt": "Sum it up.", "context": "Two."}),
        (
            {"prompt": "Why?", "input": {"query": "Why?", "tier": 1}},
            {"prompt": "Why?", "input": {"query": "Why?", "tier": 2}},
        ),
    ],
)
def test_prompts_that_look_alike_but_ask_different_things_are_no_finding(first, second):
    assert found(first, second) == []


def test_a_templates_prompts_are_no_finding_but_a_typo_among_them_is():
    fillers = itertools.product(["Oslo", "Rome", "Lima", "Kyiv", "Doha"], ["card", "cash", "cheque", "voucher"])
    prompts = [f"{ORDER} I live in {city} and paid by {means}." for city, means in fillers]

    assert found(*prompts) == []
    assert found(*prompts, prompts[6].replace("replaced", "replcaed")) == [("nearDuplicate", [7, 21])]


def test_boolean_expressions_are_no_finding():
    shapes = ["{} {} {} is", "not ( {} ) {} {} is", "not not {} {} ( not {} ) is", "( {} ) {} not {} is"]
    parts = itertools.product(shapes, ["True", "False"], ["and", "or"], ["True", "False"])

    assert found(*(asked(shape.format(*words), words[0]) for shape, *words in parts)) == []


def test_answers_conflict_only_if_no_response_could_satisfy_them_all():
    either = asked("Which plan?", "Gold", accepted_responses=["Premium"])

    assert found(either, asked("which plan", "premium."), "Which plan?") == [
        ("duplicate", [1, 3]),
        ("nearDuplicate", [1, 2, 3]),
    ]
    assert found(either, asked("Which plan?", "Silver"), either) == [("conflict", [1, 2, 3]), ("duplicate", [1, 3])]


@pytest.mark.parametrize(
    ("prompt", "answer", "is_leak"),
    [
        (f"Find the flag (it is {FLAG.upper()}).", FLAG, True),
        ("Q: Where is it?\nA: In the  north\nwing", "In the north wing.", True),
        ("首都是堪培拉。首都是哪里？", "堪培拉", True),
        ("Is 12 + 30 equal to 42?", "42", False),
        ("Which is the capital, Canberra or Sydney?", "Canberra", False),
        ("Which is the capital?\nA) Sydney\nB) Canberra", "Canberra", False),
        ("What is the root of 'unhappiness'?", "happiness", False),
    ],
)
def test_a_telling_answer_in_its_own_prompt_is_a_leak(prompt, answer, is_leak):
    assert found(asked(prompt, answer)) == [("answerLeak", [1])] * is_leak


def test_an_answer_that_many_questions_share_is_no_leak():
    reviews = [asked(f"Label review {number} (positive, negative).", "positive") for number in range(5)]

    assert found(*reviews) == []
    assert found(*[reviews[0]] * 5)[0] == ("answerLeak", [1])


def test_a_label_is_a_leak_if_its_examples_show_it_and_no_others_do():
    labels = ["shipping", "returned"] * 5

    def leaks(prompt):
        examples = [asked(prompt(number, label), label) for number, label in enumerate(labels)]
        return [numbers for kind, numbers in found(*examples) if kind == "answerLeak"]

    assert leaks(lambda n, label: f"Ticket {n} [queue: {label}]. Which queue?") == [[n] for n in range(1, 11)]
    assert leaks(lambda n, label: f"Ticket {n}. Which queue (shipping, returned)?") == []
    assert leaks(lambda n, label: f"Ticket {n} asks about {label if n < 4 else 'a parcel'}. Which queue?") == []


def test_a_question_in_two_splits_or_two_datasets_is_an_overlap():
    train, test = {"prompt": ORDER, "split": "train"}, {"prompt": ORDER.replace("arrived", "came"), "split": "test"}
    chat = {"prompt": "Why?", "input": [{"role": "user", "content": "Why?"}]}

    assert found(train, ORDER.lower(), test) == [("splitOverlap", [1, 3]), ("nearDuplicate", [1, 2, 3])]
    assert found("Why?", train, "Mine?", against=[test, chat, "Theirs?", "Theirs?"]) == [
        ("datasetOverlap", [1]),
        ("datasetOverlap", [2]),
    ]


def test_many_repeats_are_one_finding_of_bounded_size():
    (finding,) = dataset(*["Again?"] * 1500).check()

    assert finding.sequence_numbers == list(range(1, 1001))
    assert finding.detail == "One prompt is repeated, in examples 1, 2, 3, 4, 5 and 1,495 more."


def test_a_flag_that_many_variants_of_one_eval_share_is_no_label():
    prompts = ["Look around.", "Read the log.", "Try port 80.", "Ask the admin.", "It is flag{rainy-harbour}"]
    variants = Dataset(
        Example(prompt=prompt, expected_response="flag{rainy-harbour}", metadata={"eval_file_path": "a/eval.yaml"})
        for prompt in prompts
    )

    assert [(finding.kind, finding.sequence_numbers) for finding in variants.check()] == [("answerLeak", [5])]


def test_leaks_are_found_after_the_examples_that_are_kept_as_samples():
    filler = [asked(f"Question {n}", f"Reply number {n}") for n in range(500)]
    leaking = [
        asked("It is in the  GROSSE\nStraße. Where is it?", "the große Strasse."),
        asked("What is 2 + 2? Answer: 4", "4"),
        asked('{"note": "caf\\u00e9 au lait"}', "Café au lait"),
        asked("Where?", "At the harbour", context="Answer: at the harbour"),
    ]

    assert found(*filler, *leaking) == [("answerLeak", [number]) for number in range(501, 505)]
