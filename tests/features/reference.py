"""Every feature, the slow and obvious way. Shares no code with the sweep."""

import math
import statistics
from datetime import UTC, datetime

SECOND = 10**6
HOUR = 3600 * SECOND
DAY = 24 * HOUR


def length(window):
    return int(window[:-1]) * {"s": SECOND, "h": HOUR, "d": DAY}[window[-1]]


def key(row, parts):
    values = []
    for part in parts:
        if part.startswith("began("):
            age = row[part[6:-1]]
            values.append(None if age is None else math.floor(row["time"] // DAY - age))
        else:
            values.append(row[part])
    return None if None in values else tuple(values)


def divide(top, bottom):
    return top / bottom if top is not None and bottom is not None and bottom > 0 else None


def amounts(rows):
    return [row["amount"] for row in rows if row["amount"] is not None]


def mean(rows):
    return round(statistics.fmean(amounts(rows)), 9) if amounts(rows) else None


def spread(rows):
    return statistics.stdev(amounts(rows)) if len(amounts(rows)) > 1 else None


def kilometres(one, other):
    if None in (*one, *other):
        return None

    def point(lat, lon):
        lat, lon = math.radians(lat), math.radians(lon)
        return math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat)

    return 2 * 6371 * math.asin(min(math.dist(point(*one), point(*other)) / 2, 1))


def span(row, delay, now):
    """What was believed about a row just before `now`, and since when, or None."""
    matures = row["time"] + delay
    reports = [
        (matures if at is None else max(at, row["time"]), fraud) for at, fraud in row["reports"]
    ]
    if not row["unknowable"] and all(at > matures for at, _ in reports):
        reports.append((matures, False))
    held = None
    for moment in sorted({at for at, _ in reports if at < now}):
        fraud = any(fraud for at, fraud in reports if at == moment)
        if held is None or held[0] != fraud:
            held = fraud, moment
    return held


def of_the_row(feature, row):
    when = datetime.fromtimestamp(row["time"] // SECOND, UTC)
    value = row[feature.column] if hasattr(feature, "column") else None
    match feature.kind:
        case "amount":
            return row["amount"]
        case "cents":
            return row["amount"] and float(f"{row['amount']:.3f}"[-3:]) / 10
        case "hour":
            return when.hour
        case "weekday":
            return when.weekday()
        case "distance":
            return kilometres([row[c] for c in feature.place], [row[c] for c in feature.other])
        case _ if value is None:
            return None
        case "number":
            return value
        case "age":
            return (row["time"] - value) / DAY
        case "mismatch":
            return row[feature.other] and value.lower() != row[feature.other].lower()
        case "category" | "email_domain":
            value = value.split("@")[-1]
            return feature.known.index(value) if value in feature.known else len(feature.known)
    raise NotImplementedError(feature.kind)


def of_outcomes(feature, same, now, delay):
    label_spans = [held for row in same if (held := span(row, delay, now))]
    known = [(at, fraud) for fraud, at in label_spans if at >= now - length(feature.window)]
    ages = [(now - at) / SECOND for at, fraud in known if fraud]
    match feature.kind:
        case "known_frauds":
            return len(ages)
        case "fraud_rate":
            return (len(ages) + feature.prior * feature.weight) / (len(known) + feature.weight)
        case "since_fraud":
            return min(ages, default=None)
        case "since_first_fraud":
            return max(ages, default=None)
        case "last_outcome":
            return max(known)[1] if known else None
        case "fraud_run" | "fraud_run_age":
            if known and max(known)[1]:
                good = ((now - at) / SECOND for at, fraud in known if not fraud)
                return min(good, default=max(ages))
            if feature.kind == "fraud_run_age":
                return length(feature.window) / SECOND
            return 0 if known else None
    raise NotImplementedError(feature.kind)


def hours_from_usual(row, past):
    angles = [2 * math.pi * (other["time"] % DAY) / DAY for other in past]
    sine, cosine = sum(map(math.sin, angles)), sum(map(math.cos, angles))
    if math.hypot(sine, cosine) <= 0.01:
        return None
    gap = (row["time"] % DAY / HOUR - math.atan2(sine, cosine) * 12 / math.pi) % 24
    return min(gap, 24 - gap)


def travel(feature, row, past):
    placed = [other for other in past if key(other, feature.place)]
    if not placed:
        return None
    distance = kilometres(*([one[c] for c in feature.place] for one in (row, placed[-1])))
    if feature.kind == "speed":
        return divide(distance, max(row["time"] - placed[-1]["time"], 60 * SECOND) / HOUR)
    return distance


def expected(feature, row, rows, delay):
    """One row's value, or None. `rows` are in order of time and id."""
    if not hasattr(feature, "per"):
        return of_the_row(feature, row)
    if key(row, feature.per) is None:
        return None
    now = row["time"]
    same = [other for other in rows if key(other, feature.per) == key(row, feature.per)]
    if feature.reads_outcomes:
        return of_outcomes(feature, same, now, delay)

    def within(window, among):
        return [other for other in among if now - length(window) <= other["time"] < now]

    past = within(feature.window, same)
    if getattr(feature, "past", "all") != "all":
        past = [other for other in past if not other["refused"]]
    if getattr(feature, "past", "all") == "good":
        past = [other for other in past if not (span(other, delay, now) or [False])[0]]
    match feature.kind:
        case "count" | "good_count":
            return len(past)
        case "settled_count":
            return len(past) - len(within(feature.short, past))
        case "refusals":
            return sum(other["refused"] for other in past)
        case "refusal_share":
            return statistics.fmean(other["refused"] for other in past) if past else 0
        case "is_new":
            return not past
        case "count_share":
            return divide(len(within(feature.short, past)), len(past))
        case "since_last":
            return (now - past[-1]["time"]) / SECOND if past else None
        case "frequency":
            return divide(len(past), len(within(feature.window, rows)))
        case "hour_distance":
            return hours_from_usual(row, past)
        case "distinct":
            return len({key(other, feature.of) for other in past} - {None})
        case "distinct_share":
            recent, every = (
                {key(other, feature.of) for other in among} - {None}
                for among in (within(feature.short, past), past)
            )
            return divide(len(recent), len(every))
        case "first_use":
            own = key(row, feature.of)
            return own and all(key(other, feature.of) != own for other in past)
        case "sum":
            return sum(amounts(past))
        case "mean":
            return mean(past)
        case "spread":
            return spread(past)
        case "maximum":
            return max(amounts(past), default=None)
        case "amount_ratio":
            return divide(row["amount"], mean(past))
        case "mean_ratio":
            return divide(mean(within(feature.short, past)), mean(past))
        case "z_score":
            if row["amount"] is None or spread(past) is None:
                return None
            return divide(row["amount"] - mean(past), max(spread(past), 0.05 * abs(mean(past))))
        case "small_run":
            large = [o for o in past if o["amount"] is None or not 0 <= o["amount"] < feature.below]
            return sum(all(other["time"] > stop["time"] for stop in large) for other in past)
        case "distance_from_last" | "speed":
            return travel(feature, row, past)
    raise NotImplementedError(feature.kind)


def of_attempts(feature, arrived):
    """A guard's feature for the last of the rows that have arrived."""

    def same(place, per, window):
        """The places of that row's entity in its window, up to and including its own."""
        row = arrived[place]
        return [
            at
            for at, other in enumerate(arrived[: place + 1])
            if key(row, per) is not None
            and key(other, per) == key(row, per)
            and other["time"] >= row["time"] - window
        ]

    def days_known(place, per, window):
        paid = [arrived[at] for at in same(place, per, window) if not arrived[at]["refused"]]
        return (arrived[place]["time"] - paid[0]["time"]) // DAY if paid else 0

    def is_visit(place, returning, sources=()):
        known = any(days_known(place, per, 90 * DAY) >= 1 for per in feature.payer)
        first = same(place, feature.payer[-1], HOUR if returning else DAY) == [place]
        quiet = all(len(same(place, per, HOUR)) <= 5 for per in sources)
        return first and quiet and known == returning

    own, now, window = len(arrived) - 1, arrived[-1]["time"], length(feature.window)
    recent = same(own, feature.per, window)
    match feature.kind:
        case "attempts":
            return len(recent)
        case "days_known":
            return days_known(own, feature.per, window)
        case "new_payers" | "returning_payers":
            return sum(is_visit(at, feature.kind == "returning_payers") for at in recent)
        case "surge":
            new = [at for at in same(own, feature.per, 8 * window) if is_visit(at, False)]
            ages = [now - arrived[at]["time"] for at in new]
            if sum(age <= window for age in ages) < feature.last:
                return 0
            usual = [sum(n * window < age <= (n + 1) * window for age in ages) for n in range(1, 8)]
            pace = feature.last * window / max(ages[-feature.last], SECOND)
            return pace / max(statistics.median(usual), 6 * window / DAY)
    earlier = same(own, feature.per, 2 * window)[:-1]
    new = [at for at in earlier if is_visit(at, False, feature.sources)]
    refusals = [at for at in new if arrived[at]["refused"]][-feature.last :]
    if len(refusals) < feature.last:
        return 0
    start, end = (arrived[refusals[at]]["time"] for at in (0, -1))
    if max(now - end, end - start) > window:
        return 0
    if feature.kind == "new_refused":
        return feature.last / sum(refusals[0] <= at <= refusals[-1] for at in new)
    others = [arrived[at] for at in earlier if is_visit(at, True)]
    meanwhile = [row["refused"] for row in others if start <= row["time"] <= end]
    return sum(meanwhile) / (len(meanwhile) + 3)
