"""Plants cycles and fans in background traffic, in several styles."""

from dataclasses import dataclass

import numpy as np
import polars as pl

COLUMNS = ("sender", "receiver", "amount", "time")


@dataclass(frozen=True)
class Style:
    rings: int = 30  # of each pattern
    wait: tuple[int, int] = (1, 3)  # time steps between hops
    fee: tuple[float, float] = (0.0, 0.05)  # lost at each hop
    spokes: tuple[int, int] = (4, 10)
    spread: int = 5  # time steps over which a fan's spokes lie
    stem: tuple[int, int] = (1, 1)  # transfers that carry a fan's sum
    amounts: str = "drawn"  # from the background; or "own", "equal", or "split" from one drawn sum
    accounts: str = "any"  # or "busy", or "new"
    patterns: tuple[str, ...] = ("cycle", "gather", "scatter")


STYLES = {
    "plain": Style(),
    "no fee, several hops a step": Style(wait=(0, 1), fee=(0, 0), spread=1),
    "slow, fees up to 15%": Style(wait=(3, 12), fee=(0.02, 0.15), spread=20),
    "fans of 3 to 5": Style(spokes=(3, 5)),
    "fans of 10 to 40": Style(spokes=(10, 40), spread=10),
    "sum passed on in 2 to 4 parts": Style(stem=(2, 4), spokes=(5, 12)),
    "equal parts": Style(amounts="equal"),
    "an ordinary sum, split up": Style(amounts="split"),
    "senders' own usual amounts": Style(amounts="own"),
    "busy accounts": Style(accounts="busy"),
    "new accounts": Style(accounts="new"),
    "5 rings of each": Style(rings=5),
    "200 rings of each": Style(rings=200),
}


def plant(background: pl.DataFrame, style: Style, seed: int) -> tuple[pl.DataFrame, set[int]]:
    """The traffic with rings in it, shuffled, and the accounts in those rings."""
    rng = np.random.default_rng(seed)
    senders, amounts, times = (background[name].to_numpy() for name in ("sender", "amount", "time"))
    usual = dict(zip(senders.tolist(), amounts.tolist(), strict=True))
    everyone = np.union1d(senders, background["receiver"].to_numpy())
    pool = {"any": everyone, "busy": senders, "new": everyone + everyone.max() + 1}[style.accounts]
    free = iter(dict.fromkeys(rng.permutation(pool).tolist()))

    def between(ends: tuple[int, int]) -> int:
        return int(rng.integers(ends[0], ends[1] + 1))

    def drawn(sender: int) -> float:
        amount = float(rng.choice(amounts)) * rng.uniform(0.97, 1.03)
        return usual.get(sender, amount) if style.amounts == "own" else amount

    def parts(total: float, count: int) -> list[float]:
        shares = np.ones(count) if style.amounts == "equal" else rng.uniform(0.5, 1.5, count)
        return list(total * shares / shares.sum())

    rows = []
    for pattern in style.patterns * style.rings:
        time, kept = between((times.min(), times.max() - 20)), 1 - rng.uniform(*style.fee)
        if pattern == "cycle":
            ring = [next(free) for _ in range(between((3, 6)))]
            amount = drawn(ring[0])
            for sender, receiver in zip(ring, [*ring[1:], ring[0]], strict=True):
                rows.append((sender, receiver, amount, time))
                amount, time = amount * (1 - rng.uniform(*style.fee)), time + between(style.wait)
            continue
        hub, many = next(free), [next(free) for _ in range(between(style.spokes))]
        few = [next(free) for _ in range(between(style.stem))]
        small = [drawn(one if pattern == "gather" else -1) for one in many]
        if style.amounts in ("equal", "split"):
            small = parts(drawn(hub) if style.amounts == "split" else sum(small), len(many))
        way = 1 if pattern == "gather" else -1
        time += style.spread * (way < 0) + style.wait[1] * (way < 0)
        when = [time + way * between((0, style.spread)) for _ in many]
        large = parts(sum(small) * kept**way, len(few))
        after = way * max(way * moment for moment in when)
        for one, amount, moment in zip(many, small, when, strict=True):
            rows.append((*(one, hub)[::way], amount, moment))
        for one, amount in zip(few, large, strict=True):
            rows.append((*(hub, one)[::way], amount, after + way * between(style.wait)))
    planted = pl.DataFrame(rows, background.schema, orient="row")
    traffic = pl.concat([background, planted.with_columns(pl.col("amount").round(2))])
    return traffic.sample(fraction=1, shuffle=True, seed=seed), {a for row in rows for a in row[:2]}


def everyday_traffic(transfers: int, seed: int) -> pl.DataFrame:
    """Friends who pay each other, shops, payrolls and round sums, over 150 steps."""
    rng, people = np.random.default_rng(seed), max(transfers // 12, 100)
    activity = rng.lognormal(0, 0.8, people)
    sender = rng.choice(people, transfers, p=activity / activity.sum())
    friend = sender // 12 * 12 + rng.integers(0, 12, transfers)
    shop = people + 12 + rng.zipf(1.4, transfers) % (people // 20)
    anyone, kind = rng.integers(0, people, transfers), rng.random(transfers)
    receiver = np.select([kind < 0.4, kind < 0.8], [friend, shop], anyone)
    amount = np.exp(rng.normal(4, 0.6, people)[sender] + rng.normal(0, 0.8, transfers))
    amount = np.where(rng.random(transfers) < 0.3, np.ceil(amount / 10) * 10, amount.round(2))
    time = rng.integers(1, 151, transfers)
    columns = [sender, receiver, amount, time]
    wages = []
    for employer in range(2 * people, 2 * people + people // 200):
        staff = rng.choice(people, rng.integers(4, 30), replace=False)
        pay = rng.lognormal(7.3, 0.3, len(staff)).round(2)
        for day in range(int(rng.integers(2, 30)), 151, 30):
            wages.append((employer + people, employer, pay.sum(), day - 1))
            wages += [(employer, *paid, day) for paid in zip(staff, pay, strict=True)]
    frame = pl.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
    return pl.concat([frame, pl.DataFrame(wages, frame.schema, orient="row")])
