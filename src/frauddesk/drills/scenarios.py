"""The attacks and innocent rushes of a drill. None of them knows how it might be stopped."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from frauddesk.config.durations import DAY, HOUR, MINUTE, SECOND
from frauddesk.data.events.event import Value
from frauddesk.drills.planting import History, Planted, Planter, Values

# Yields attempts in order of time, and is told of each whether it was declined.
Attacker = Generator[Planted, bool, None]

_ATTEMPTS = 300
_DEAD_CARDS = 0.85  # of a tester's list, which the issuer refuses
_VICTIMS = 20
_BYSTANDERS = 30
_LARGEST_RUSH = 2_000
_NEEDS = {
    "payer": "a customer or card",
    "card": "a card",
    "device": "a device",
    "ip": "an IP address",
    "device|ip": "a device or IP address",
    "segment": "a BIN or country",
    "refusals": "the issuer's answer",
}


@dataclass
class Plot:
    """What one run of a scenario adds to the traffic."""

    attempts: Sequence[Planted] = ()  # that are made whatever the answers
    honest: Sequence[Planted] = ()  # the rush, or those who are caught up in an attack
    attackers: Sequence[Attacker] = ()


@dataclass(frozen=True)
class Scenario:
    """An attack or an innocent rush, and the columns without which it can't be seen."""

    name: str
    story: str
    needs: tuple[str, ...]
    plot: Callable[[Planter], Plot]
    is_attack: bool = True
    target: float | None = None  # the share of an attack that may get through

    def lacks(self, history: History) -> list[str]:
        return [_NEEDS[need] for need in self.needs if not any(map(history.has, need.split("|")))]


def _test_card(make: Planter, time: int, source: Values, segment: Value = None) -> Planted:
    amount = make.amount_at(0.01, make.random.uniform(0.2, 1))
    values = make.stranger(make.anyone(segment)) | source
    return Planted(time, amount, values, refused=make.chance(_DEAD_CARDS))


def _again(make: Planter, time: int, row: int, changed: Values | None = None) -> Planted:
    """A returning customer pays as they did before."""
    values = make.values(row) | (changed or {})
    return Planted(time, make.amount(row), values, make.chance(make.refusal_rate))


def _returning(make: Planter, rows: Sequence[int], length: float) -> list[Planted]:
    times = make.spread(len(rows), length)
    return [_again(make, time, row) for time, row in zip(times, rows, strict=True)]


def _card_testing(make: Planter) -> Plot:
    sources = [make.new("device", "ip") for _ in range(3)]
    length = make.random.uniform(5, 40) * MINUTE
    times = make.spread(_ATTEMPTS, length)
    attempts = [_test_card(make, time, sources[n % 3]) for n, time in enumerate(times)]
    return Plot(attempts, _returning(make, make.regulars(_BYSTANDERS), length))


def _spread_testing(make: Planter) -> Plot:
    segment, length = make.some_segment(), make.random.uniform(5, 40) * MINUTE
    attempts = [_test_card(make, time, {}, segment) for time in make.spread(_ATTEMPTS, length)]
    return Plot(attempts, _returning(make, make.regulars(_BYSTANDERS, segment), length))


def _slow_testing(make: Planter) -> Plot:
    source, attempts = make.new("device", "ip"), []
    for number in range(60):
        time, row = make.after(number * 20 * MINUTE), make.anyone()
        attempts.append(Planted(time, make.amount(row), make.stranger(row) | source))
    return Plot(attempts, _returning(make, make.regulars(_BYSTANDERS), 20 * HOUR))


def _retries(make: Planter) -> Plot:
    def thief(row: int, began: float) -> Attacker:
        values, declines = make.values(row) | make.new("device", "ip"), 0
        for number in range(6):
            greedy = make.amount_at(0.995, make.random.uniform(1, 3))
            time = make.after(began + number * 2 * MINUTE)
            declines += yield Planted(time, greedy, values, counted=False)
            if declines == 3:
                break
        if declines:
            yield Planted(make.after(began + DAY), make.amount(row), values)

    victims = make.regulars(_VICTIMS)
    thieves = [thief(row, make.random.uniform(0, 6 * HOUR)) for row in victims]
    return Plot((), _owners(make, victims, after=7 * HOUR), thieves)


def _owners(make: Planter, victims: Sequence[int], after: int) -> list[Planted]:
    """The victims come back on their own devices."""
    return [_again(make, make.after(after + make.random.uniform(0, HOUR)), row) for row in victims]


def _burst(make: Planter) -> Plot:
    known = [make.values(row) for row in make.regulars(5)]
    cards = known + [make.stranger(make.anyone()) for _ in range(10 - len(known))]
    attempts = [
        Planted(time, make.amount(make.anyone()), values)
        for time, values in zip(make.spread(10, 5 * MINUTE), cards, strict=True)
        for _ in range(30)
    ]
    others = [row for row in make.regulars(_BYSTANDERS) if make.values(row) not in known]
    return Plot(attempts, _returning(make, others, 5 * MINUTE))


def _takeover(make: Planter) -> Plot:
    attempts, victims = [], make.regulars(_VICTIMS)
    for row in victims:
        values, began = make.values(row) | make.new("device", "ip"), make.random.uniform(0, HOUR)
        for wait in make.random.uniform(0, HOUR, 4):
            amount = make.amount(row, make.random.uniform(3, 8))
            attempts.append(Planted(make.after(began + wait), amount, values))
    return Plot(attempts, _owners(make, victims, after=2 * HOUR))


def _slows_down(make: Planter) -> Plot:
    def tester() -> Attacker:
        source, elapsed, pause = make.new("device", "ip"), 0, 5 * SECOND
        for _ in range(_ATTEMPTS):
            if (yield _test_card(make, make.after(elapsed), source)):
                pause = min(2 * pause, HOUR)
            if (elapsed := elapsed + pause) > DAY:
                return

    return Plot((), _returning(make, make.regulars(_BYSTANDERS), DAY), [tester()])


def _changes_device(make: Planter) -> Plot:
    def tester() -> Attacker:
        source = make.new("device", "ip")
        for time in make.spread(_ATTEMPTS, 30 * MINUTE):
            if (yield _test_card(make, time, source)):
                source = make.new("device", "ip")

    return Plot((), _returning(make, make.regulars(_BYSTANDERS), 30 * MINUTE), [tester()])


def _lock_out(make: Planter) -> Plot:
    segment = make.some_segment()
    customers = make.regulars(_BYSTANDERS, segment)
    attempts = [_test_card(make, time, {}, segment) for time in make.spread(100, 30 * MINUTE)]
    for row in customers[:10]:
        values, amount = make.values(row) | make.new("device", "ip"), make.amount(row)
        attempts += [Planted(time, amount, values, True) for time in make.spread(20, 10 * MINUTE)]
    return Plot(attempts, _owners(make, customers, after=10 * MINUTE))


def _flash_sale(make: Planter) -> Plot:
    pause = make.usual_pause / 100
    count = int(min(max(HOUR / pause, 100), _LARGEST_RUSH))
    buyers = []
    for time in make.spread(count, count * pause):
        row = make.anyone()
        refused = make.chance(make.refusal_rate)
        buyers.append(Planted(time, make.amount(row), make.newcomer(row), refused))
    return Plot(honest=buyers)


def _office(make: Planter) -> Plot:
    address, staff = make.new("ip"), make.regulars(60)
    pairs = zip(make.spread(len(staff), HOUR), staff, strict=True)
    return Plot(honest=[_again(make, time, row, address) for time, row in pairs])


def _billing_run(make: Planter) -> Plot:
    server, price = make.blank("device") | make.new("ip"), make.amount_at(0.3)
    subscribers = make.regulars(500)
    pairs = zip(make.spread(len(subscribers), 2 * MINUTE), subscribers, strict=True)
    lapsed = max(make.refusal_rate, 0.15)  # cards on file have often expired
    return Plot(
        honest=[
            Planted(time, price, make.values(row) | server, make.chance(lapsed))
            for time, row in pairs
        ]
    )


def _issuer_outage(make: Planter) -> Plot:
    segment = make.some_segment()
    known = make.regulars(40, segment)
    payers = [(row, make.values(row)) for row in known]
    new = [make.anyone(segment) for _ in range(round(len(known) * make.newcomer_share))]
    payers += [(row, make.newcomer(row)) for row in new]
    attempts = []
    for row, values in payers:
        began = make.random.uniform(0, HOUR)
        for again in range(make.random.integers(1, 4)):
            time = make.after(began + again * MINUTE)
            attempts.append(Planted(time, make.amount(row), values, refused=True))
    return Plot(honest=attempts)


SCENARIOS = (
    Scenario(
        "card testing",
        "300 small payments with new cards from three devices. The issuer would refuse 85%.",
        ("card", "device|ip"),
        _card_testing,
        target=1 / 10,
    ),
    Scenario(
        "spread card testing",
        "The same with a new device and address each time, sharing only a BIN or country.",
        ("payer", "segment", "refusals"),
        _spread_testing,
        target=1 / 5,
    ),
    Scenario(
        "slow card testing",
        "One device pays usual sums with a new card every 20 minutes, 60 times.",
        ("card", "device|ip"),
        _slow_testing,
        target=1 / 3,
    ),
    Scenario(
        "next-day retry",
        "20 thieves try large sums until declined three times. Those who were declined try a "
        "usual sum the next day, and only that counts.",
        ("payer", "device"),
        _retries,
        target=1 / 5,
    ),
    Scenario(
        "burst",
        "Ten cards, half of them known, pay 30 times each within one second.",
        ("payer",),
        _burst,
        target=1 / 10,
    ),
    Scenario(
        "account takeover",
        "20 accounts each pay four large sums in an hour from a new device.",
        ("payer",),
        _takeover,
    ),
    Scenario(
        "attacker who slows down",
        "A card tester waits twice as long after each decline, up to an hour, for a day.",
        ("card", "device|ip"),
        _slows_down,
    ),
    Scenario(
        "attacker who changes device",
        "A card tester takes a new device and address after each decline.",
        ("card", "device|ip"),
        _changes_device,
    ),
    Scenario(
        "lock-out",
        "Refused payments flood ten customers' accounts and their BIN or country, so that the "
        "real customers will be declined.",
        ("payer", "device"),
        _lock_out,
    ),
    Scenario(
        "flash sale",
        "New customers arrive at 100 times the usual rate.",
        (),
        _flash_sale,
        is_attack=False,
    ),
    Scenario(
        "office",
        "60 known customers pay within an hour from one new address.",
        ("payer", "ip"),
        _office,
        is_attack=False,
    ),
    Scenario(
        "billing run",
        "500 known customers are charged one price in two minutes, from a server with no device.",
        ("payer",),
        _billing_run,
        is_attack=False,
    ),
    Scenario(
        "issuer outage",
        "For an hour an issuer refuses everything, and its customers try up to three times.",
        ("payer", "segment", "refusals"),
        _issuer_outage,
        is_attack=False,
    ),
)
