import random

import pytest

from evalstore.dataset import Dataset
from evalstore.models.examples import Example

TWO = {"train": 0.8, "test": 0.2}
THREE = {"train": 0.7, "dev": 0.2, "test": 0.1}
EXAMPLES = [Example(prompt=f"Question {n}", sequence_number=n + 1, metadata={"topic": n % 40}) for n in range(2000)]
FIVE = dict.fromkeys("abcde", 0.2)
FOUR = {"train": 0.6, "dev": 0.1, "test": 0.2, "spare": 0.1}
TEN = dict.fromkeys("abcdefghij", 0.1)
DATASET = Dataset(EXAMPLES, name="d")


def splits_of(dataset, shares=THREE, **options):
    return {example.prompt: example.split for example in dataset.assign_splits(shares, **options)}


def test_every_example_is_in_one_split_that_is_near_its_share():
    parts = DATASET.split(train=0.8, test=0.2)

    assert [(name, part.name, {example.split for example in part}) for name, part in parts.items()] == [
        ("train", "train", {"train"}),
        ("test", "test", {"test"}),
    ]
    assert sorted(example.sequence_number for part in parts.values() for example in part) == list(range(1, 2001))
    assert 350 < len(parts["test"]) < 450
    assert splits_of(DATASET, seed=1) != splits_of(DATASET)


def test_an_examples_split_owes_nothing_to_the_others():
    assert splits_of(DATASET.sample(300).shuffle()).items() <= splits_of(DATASET).items()


def test_an_example_with_a_key_keeps_its_split_when_it_is_edited():
    keyed = DATASET.flat_map(lambda example: [example.model_copy(update={"key": example.prompt})])
    edited = keyed.flat_map(lambda example: [example.model_copy(update={"prompt": example.prompt + "?"})])

    assert list(splits_of(edited).values()) == list(splits_of(keyed).values())


def random_examples(rng, numbers):
    """Keyed and unkeyed, in strata of very different sizes."""
    return [
        Example(prompt=f"Q{n}", key=rng.choice([None, f"k{n}"]), metadata={"topic": int(rng.expovariate(0.7))})
        for n in numbers
    ]


def largest_gap_from_a_share(assigned, shares):
    return max(
        abs(len(stratum.select(split=name)) - share * len(stratum))
        for stratum in assigned.group_by(field="topic")
        for name, share in shares.items()
    )


@pytest.mark.parametrize("shares", [TWO, THREE, FOUR, FIVE, TEN], ids=len)
def test_an_insert_or_delete_moves_at_most_two_examples_of_a_stratified_split(shares):
    rng = random.Random(0)
    for seed in range(100):
        examples = random_examples(rng, range(rng.randint(2, 90)))
        assigned = Dataset(examples).assign_splits(shares, stratify="topic", seed=seed)
        if len(shares) <= 3:
            assert largest_gap_from_a_share(assigned, shares) < 1

        examples += rng.choices(examples, k=5)
        rng.shuffle(examples)
        before = splits_of(Dataset(examples), shares, stratify="topic", seed=seed)
        assert before == {example.prompt: example.split for example in assigned}

        del examples[rng.randrange(len(examples))]
        after = splits_of(Dataset(examples), shares, stratify="topic", seed=seed)
        assert len(after.items() - before.items()) <= min(len(shares) - 1, 2)


@pytest.mark.parametrize("shares", [TWO, THREE, FIVE], ids=len)
def test_the_bound_holds_where_some_examples_were_given_a_split_by_hand(shares):
    rng = random.Random(2)
    for seed in range(100):
        examples = [
            Example(prompt=f"Q{n}", split=rng.choice([*shares, *[None] * len(shares)]), metadata={"topic": 0})
            for n in range(rng.randint(2, 40))
        ] + [Example(prompt="Never assigned", metadata={"topic": 0})]
        before = splits_of(Dataset(examples), shares, stratify="topic", seed=seed)
        del examples[rng.randrange(len(examples) - 1)]
        assert len(splits_of(Dataset(examples), shares, stratify="topic", seed=seed).items() - before.items()) <= 2


def test_of_four_splits_the_two_smallest_share_their_exact_part_by_chance():
    parts = DATASET.split(FOUR, stratify="topic")

    assert {len(group) for group in parts["train"].group_by(field="topic")} == {30}
    assert {len(group) for group in parts["test"].group_by(field="topic")} == {10}
    assert 170 < len(parts["dev"]) < 230


def test_many_small_strata_add_up_to_the_shares():
    for size in (1, 2, 4):
        small = Dataset(Example(prompt=f"Q{n}", metadata={"topic": n // size}) for n in range(2000))

        assert 350 < len(small.split(TWO, stratify="topic")["test"]) < 450


@pytest.mark.parametrize("shares", [TWO, THREE, FIVE])
def test_examples_keep_their_splits_and_new_ones_fill_the_shares(shares):
    rng = random.Random(1)
    for seed in range(15):
        assigned = Dataset([])
        for batch in range(12):
            added = random_examples(rng, range(100 * batch, 100 * batch + rng.choice([1, 1, 2, 20])))
            grown = Dataset([*added, *assigned]).assign_splits(shares, stratify="topic", seed=seed, keep=True)

            assert batch or largest_gap_from_a_share(grown, shares) < 1
            assert grown[len(added) :] == assigned
            assert largest_gap_from_a_share(grown, shares) < len(shares) - 1
            assigned = grown


@pytest.mark.parametrize("stratify", [None, "topic"])
def test_a_new_repeat_joins_the_split_that_its_question_is_in(stratify):
    held_out = [example.model_copy(update={"split": "test"}) for example in EXAMPLES[:50]]
    repeats = [example.model_copy(update={"key": example.prompt}) for example in EXAMPLES[:50]]

    assert len(Dataset(repeats + held_out).split(TWO, stratify=stratify)["test"]) == 100


def test_splits_that_are_complete_or_have_no_share_are_replaced_only_on_request():
    assigned = DATASET.assign_splits(THREE)

    with pytest.raises(ValueError, match="keep=True"):
        assigned.assign_splits(THREE, seed=1)
    with pytest.raises(ValueError, match="'dev', which has no share"):
        Dataset([*assigned, Example(prompt="New")]).assign_splits(TWO)
    with pytest.raises(TypeError, match="as a dict"):
        DATASET.assign_splits(keep=0.5, a=1)
    assert assigned.assign_splits(THREE, seed=1, keep=True) == assigned
    assert assigned.assign_splits(TWO, seed=1, keep=False) == DATASET.assign_splits(TWO, seed=1)


def test_a_split_can_be_divided_again_with_the_same_seed():
    train = DATASET.split(TWO)["train"]

    assert 0.07 < len(train.split(train=0.9, dev=0.1)["dev"]) / len(train) < 0.13


@pytest.mark.parametrize("stratify", [None, "topic"])
def test_a_question_under_several_keys_and_strata_stays_in_one_split(stratify):
    keyed = Dataset(Example(prompt=f"Q{n % 100}", key=f"k{n}", metadata={"topic": n % 3}) for n in range(300))
    assigned = keyed.assign_splits(TWO, stratify=stratify)

    assert len({(example.prompt, example.split) for example in assigned}) == 100
    assert keyed[::-1].assign_splits(TWO, stratify=stratify) == assigned[::-1]


def test_one_prompt_in_different_sandboxes_is_not_a_repeat():
    evals = Dataset(
        Example(prompt="Find the flag.", key=f"k{n}", metadata={"topic": 0, "sandbox_files": {"a": f"{n}/a"}})
        for n in range(50)
    )

    assert len(evals.split(TWO, stratify="topic")["test"]) == 10


def test_an_insert_or_delete_changes_one_member_of_a_sample_and_no_order_in_a_shuffle():
    whole = DATASET[:200]
    for gone in whole[::10]:
        fewer = whole.filter(gone.__ne__)

        assert len({e.prompt for e in fewer.sample(50)} - {e.prompt for e in whole.sample(50)}) <= 1
        assert fewer[::-1].shuffle() == whole.shuffle().filter(gone.__ne__)


def test_a_sample_or_the_start_of_a_shuffle_draws_on_every_split():
    assigned = DATASET.assign_splits(TWO)

    assert 20 < len(assigned.sample(200).select(split="test")) < 60
    assert 20 < len(assigned.shuffle()[:200].select(split="test")) < 60


def test_repeats_of_an_example_stay_in_one_split():
    assigned = Dataset(EXAMPLES[:50] * 3, name="d").assign_splits(TWO, stratify="topic")

    assert len({(example.prompt, example.split) for example in assigned}) == 50


@pytest.mark.parametrize(
    "shares", [{}, {"train": 80, "test": 20}, {"train": 1.5, "test": -0.5}, {" ": 1}, 0.2, {"by": "a"}]
)
def test_shares_must_add_up_to_one(shares):
    with pytest.raises(ValueError, match="add up to 1"):
        DATASET.split(shares)


def test_stratifying_by_a_field_that_no_example_has_is_an_error():
    with pytest.raises(ValueError, match="'topci'"):
        DATASET.split(shares=TWO, stratify="topci")
