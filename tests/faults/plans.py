"""Which faults a long run strikes, and in what order."""

import itertools

from tests.faults.moments import MOMENTS
from tests.faults.strikes import PROCESSES, SERVERS, Fault

# Longer than the database's and the broker's patience with a silent peer.
_LONG_SECONDS = 13
_BLOWS_TO_A_SERVER = ["kill", "pause", "reset", "black_hole"]
_BLOWS_AT_A_MOMENT = [
    ("kill", "postgres"),
    ("kill", "s3"),
    ("kill", "rabbitmq"),
    ("reset", "postgres"),
    ("reset", "rabbitmq"),
    ("reset", "rabbitmq"),
    ("black_hole", "postgres"),
    ("black_hole", "rabbitmq"),
]


def random_plan(random, deck, count=None):
    """Dealt from shuffled decks, each of which holds every kind, target and moment. One deck by default."""
    if count is None:
        return deck(random)
    return list(itertools.islice(itertools.chain.from_iterable(map(deck, itertools.repeat(random))), count))


def failover_deck(random):
    """For replicated servers."""

    def moment():
        return random.choice(list(MOMENTS))

    losses = [Fault(kind, target) for kind in ("lose", "lose_silently") for target in ("postgres", "rabbitmq")]
    others = random.sample([Fault("kill", target) for target in (*PROCESSES, "s3")], len(losses))
    deck = [
        *losses,
        *(loss._replace(moment=moment()) for loss in losses),
        *(loss._replace(also=other) for loss, other in zip(losses, others, strict=True)),
        *(first._replace(also=second) for first in losses[::2] for second in losses[1::2]),
    ]
    random.shuffle(deck)
    return deck


def single_node_deck(random):
    def each(kind, targets, times):
        return [Fault(kind, target, random.uniform(0.2, 1.5)) for target in targets for _ in range(times)]

    deck = [
        *each("kill", PROCESSES, 3),
        *each("kill", SERVERS, 2),
        *each("kill", ["everything"], 1),
        *each("pause", PROCESSES + SERVERS, 3),
        *each("reset", SERVERS, 6),
        *each("stall", SERVERS, 3),
        *each("black_hole", SERVERS, 2),
        *each("lose_commit_replies", ["postgres"], 3),
        *(Fault("pause", target, _LONG_SECONDS) for target in SERVERS),
        Fault("black_hole", random.choice(SERVERS), _LONG_SECONDS),
        *(Fault("pause", "replica", _LONG_SECONDS, moment) for moment in random.sample(list(MOMENTS), 2)),
        *(Fault("kill", "replica", 0, moment) for moment in MOMENTS),
        *(Fault(*random.choice(_BLOWS_AT_A_MOMENT), 0.5, moment) for moment in MOMENTS),
        *(
            Fault(random.choice(_BLOWS_TO_A_SERVER), first, also=Fault(random.choice(_BLOWS_TO_A_SERVER), second))
            for first, second in itertools.permutations(SERVERS, 2)
        ),
    ]
    random.shuffle(deck)
    return deck
