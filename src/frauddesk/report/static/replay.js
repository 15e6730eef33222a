"use strict";

// The engine's two steps (policy/policy.py, capacity.py and memory.py) on the rows that
// backtesting/explorer.py lists. Sums are taken in the engine's order, so that ties fall alike.
// Tests hold this file to the engine's decisions.

const [APPROVE, REVIEW, DECLINE, CHALLENGE] = [0, 1, 2, 3];
const [MUST_APPROVE, MUST_DECLINE, NO_REVIEW, REVIEW_OR_DECLINE, MUST_REVIEW] = [0, 1, 2, 3, 4];
const [REVIEW_OR_APPROVE, NO_RULE] = [5, 6];
const [MUST_CHALLENGE, CHALLENGE_OR_DECLINE] = [8, 16]; // added to any of those
const DAY = 86_400_000_000;

/** What a transaction puts at stake, and what each action costs at a probability or a label. */
function price(data, costs, amount, fraud) {
  const paid = Math.max(amount ?? 0, 0);
  const loss = data.has_amount ? paid + costs.chargeback_fee : costs.fraud_cost;
  const sale = data.has_amount ? costs.decline_cost + costs.margin * paid : costs.decline_cost;
  const approve = fraud * loss;
  const review = costs.review_cost + (1 - costs.review_catch_rate) * approve;
  const decline = (1 - fraud) * sale;
  const { challenge_cost: fee, challenge_stop_rate: stops, challenge_abandon_rate: away } = costs;
  return { loss, options: [approve, review, decline, fee + (1 - stops) * approve + away * decline] };
}

/** As `numpy.interp`, and 0 beyond the last point. */
function floorAt(points, share) {
  const next = points.findIndex(([x]) => x >= share);
  if (next < 0) return 0;
  if (next === 0 || points[next][0] === share) return points[next][1];
  const [[x0, y0], [x1, y1]] = [points[next - 1], points[next]];
  return ((y1 - y0) / (x1 - x0)) * (share - x0) + y0;
}

function roundToEven(value) {
  const up = Math.round(value);
  return up - value === 0.5 && up % 2 ? up - 1 : up;
}

/** A period's policy as publishing the settings would leave it: what was learnt stays. */
function policyOf(data, period, settings) {
  const capacity = settings.review_capacity;
  const floor = (points, rate) => (rate === null ? 0 : floorAt(points, data.floor_fills * rate));
  const share = period.anomaly_share;
  const kept = share && Math.min(Math.max(roundToEven(share * capacity), 1), capacity);
  const week = data.week.map((own) => own ?? capacity);
  const reserved = week.map((places) => Math.floor((places * kept) / Math.max(capacity, 1)));
  return {
    ...period,
    main: week.map((places, day) => places - reserved[day]),
    reserved,
    declineFloor: floor(period.decline_floors, settings.max_decline_rate),
    challengeFloor: floor(period.challenge_floors, settings.max_challenge_rate),
  };
}

/** The cheapest action that needs no analyst. A challenge or a decline must beat its floor. */
function cheapest(options, policy, challengeable) {
  const pays = challengeable && options[APPROVE] - options[CHALLENGE] > policy.challengeFloor;
  const milder = pays ? CHALLENGE : APPROVE;
  return options[milder] - options[DECLINE] > policy.declineFloor ? DECLINE : milder;
}

/** The first step: what the policy wants for one row. */
function propose(data, policy, settings, { score, amount, ruling, challengeable }) {
  const can = settings.challenge && Boolean(challengeable ?? true);
  let [fallback, unchallenged, merit, loss] = [APPROVE, APPROVE, score, 0];
  if (data.calibrated) {
    const { options, loss: atStake } = price(data, settings, amount, score);
    [fallback, unchallenged] = [cheapest(options, policy, can), cheapest(options, policy, false)];
    [merit, loss] = [options[fallback] - options[REVIEW], atStake];
  }
  const [rule, unruled] = [ruling % MUST_CHALLENGE, ruling === NO_RULE];
  const [insisted, doubted] = [ruling >= MUST_CHALLENGE, ruling >= CHALLENGE_OR_DECLINE];
  if (!(rule === NO_RULE || rule === NO_REVIEW || rule === MUST_REVIEW)) fallback = APPROVE;
  if (insisted && !(doubted && fallback === DECLINE)) fallback = CHALLENGE;
  const ruledOut = rule === MUST_DECLINE || rule === REVIEW_OR_DECLINE;
  if (ruledOut) fallback = DECLINE;
  const capped = settings.max_challenge_rate !== null && fallback === CHALLENGE && !insisted;
  const overCap = capped ? unchallenged : fallback;
  const limited = settings.max_decline_rate !== null && overCap === DECLINE && !doubted && !ruledOut;
  const asked = rule >= REVIEW_OR_DECLINE && rule <= REVIEW_OR_APPROVE;
  const review = asked || (unruled && merit > policy.review_threshold);
  return { fallback, overCap, review, limited, unruled, can, loss };
}

/** What each day has used of something. */
class Tally extends Map {
  on(day) {
    return this.get(day) ?? 0;
  }
  add(day, more = 1) {
    this.set(day, this.on(day) + more);
  }
  claim(day, places) {
    const free = this.on(day) < places;
    if (free) this.add(day);
    return free;
  }
  over(day, days) {
    let total = 0;
    for (let back = 0; back < days; back++) total += this.on(day - back);
    return total;
  }
}

const tallies = (length) => Array.from({ length }, () => new Tally());

/** Declines that are remembered, and guards that stand down. */
class Memory {
  during = new Map();
  hit = new Map();

  /** Whether an earlier decline of the device still holds. An approval by a rule lifts it. */
  recalls({ device, time, allowed }) {
    const [from, until] = this.during.get(device) ?? [0, 0];
    if (time < from || time >= until) return false;
    if (allowed) this.during.set(device, [from, time]);
    return !allowed;
  }

  /** Whether guards decline a returning customer, which they do until they have hit too many. */
  guards({ customer, time }, { most_returning: most }) {
    if (customer === null) return false;
    const latest = Math.max(time, this.hit.get(customer) ?? time);
    this.hit.delete(customer);
    const others = [...this.hit.values()].filter((then) => Math.abs(time - then) <= DAY).length;
    this.hit.set(customer, latest);
    if (this.hit.size > most + 1) this.hit.delete(this.hit.keys().next().value);
    return others < most;
  }

  stopped({ device, time, confident }, { days }) {
    if (confident && device !== null) this.during.set(device, [time, time + days * DAY + 1]);
  }
}

/** The second step, in order of arrival: each listed row's decision. */
function allocate(data, settings) {
  const [main, reserved, staked, arrived, declines, challenges] = tallies(6);
  const memory = new Memory();
  const terms = data.let_through;

  function hasRoom(policy, tally, rate, day) {
    const rows = Math.max(arrived.over(day, data.limit_days), policy.usual_day);
    return tally.over(day, data.limit_days) + 1 <= Number((rate * rows).toFixed(6));
  }

  function letsThrough({ day, amount, drawn }, loss, places) {
    if (!drawn || loss > terms.most || (data.has_amount && amount === null)) return false;
    const stake = Math.ceil(Number((loss * 100).toFixed(4)));
    if (staked.on(day) + stake > terms.daily * 100) return false;
    if (terms.to === "review" && !main.claim(day, places)) return false;
    staked.add(day, stake);
    return true;
  }

  function takesChallenge(policy, day) {
    const rate = settings.max_challenge_rate;
    if (rate !== null && !hasRoom(policy, challenges, rate, day)) return false;
    challenges.add(day);
    return true;
  }

  /** The fallback or, where its limit is reached, the next best action that has room. */
  function withinLimits(wish, policy, day) {
    if (wish.fallback !== wish.overCap && takesChallenge(policy, day)) return wish.fallback;
    if (!wish.limited || hasRoom(policy, declines, settings.max_decline_rate, day)) {
      return wish.overCap;
    }
    return wish.can && takesChallenge(policy, day) ? CHALLENGE : APPROVE;
  }

  function allocated(row, wish, policy) {
    const { day } = row;
    const weekday = (day + data.first_weekday) % 7;
    const places = policy.main[weekday] - (row.held ?? 0);
    if (wish.review && main.claim(day, places)) return REVIEW;
    const explores = row.unusual && wish.unruled && wish.fallback === APPROVE;
    if (explores && reserved.claim(day, policy.reserved[weekday])) return REVIEW;
    const decision = withinLimits(wish, policy, day);
    if (wish.limited && decision === APPROVE) {
      return wish.unruled && main.claim(day, places) ? REVIEW : APPROVE;
    }
    const entered = terms && wish.unruled && wish.fallback === DECLINE && decision === DECLINE;
    if (entered && letsThrough(row, wish.loss, places)) {
      return terms.to === "review" ? REVIEW : APPROVE;
    }
    if (wish.limited && decision === DECLINE) declines.add(day);
    return decision;
  }

  function decide(row, policy) {
    const { mark } = row;
    const wish = propose(data, policy, settings, row);
    const guarded = mark && memory.guards(mark, policy.guarding);
    if (mark && memory.recalls(mark)) {
      return wish.can && wish.fallback !== DECLINE && !guarded ? CHALLENGE : DECLINE;
    }
    const decision = guarded ? DECLINE : allocated(row, wish, policy);
    if (mark && decision >= DECLINE) memory.stopped(mark, policy.guarding);
    return decision;
  }

  return data.periods.flatMap((period) => {
    const policy = policyOf(data, period, settings);
    return rowsOf(period).map((row) => {
      arrived.add(row.day, row.arrivals);
      return decide(row, policy);
    });
  });
}

/** A table's columns as a list of rows. */
function records(columns) {
  const names = Object.keys(columns).filter((name) => columns[name]);
  return columns[names[0]].map((_, row) =>
    Object.fromEntries(names.map((name) => [name, columns[name][row]])),
  );
}

const unpacked = new WeakMap();

function rowsOf(period) {
  if (!unpacked.has(period)) {
    const rows = records(period.rows);
    for (const mark of period.marks ? records(period.marks) : []) rows[mark.row].mark = mark;
    unpacked.set(period, rows);
  }
  return unpacked.get(period);
}

/** What decisions on the listed rows come to. A row without a matured label is only work. */
function figuresOf(data, costs, decisions) {
  const [made, frauds, good] = tallies(3);
  let saving = 0;
  data.periods.flatMap(rowsOf).forEach(({ label, amount }, row) => {
    const decision = decisions[row];
    if (decision === APPROVE) return;
    made.add(decision);
    if (label !== 0 && label !== 1) return;
    (label ? frauds : good).add(decision);
    const { options } = price(data, costs, amount, label);
    saving += options[APPROVE] - options[decision];
  });
  const approveAll = data.has_amount
    ? data.fraud_amount + data.frauds * costs.chargeback_fee
    : data.frauds * costs.fraud_cost;
  return {
    saving,
    cost: approveAll - saving,
    caught: [...frauds.values()].reduce((sum, count) => sum + count, 0),
    good_declined: good.on(DECLINE),
    good_challenged: good.on(CHALLENGE),
    reviews_per_day: made.on(REVIEW) / data.days,
    declines_per_day: made.on(DECLINE) / data.days,
  };
}

/** Whether every row that is left out would still be approved. */
function isExact(data, settings) {
  return data.periods.every((period) => {
    const policy = policyOf(data, period, settings);
    return period.left_out.every(([score, amount]) => {
      const wish = propose(data, policy, settings, { score, amount, ruling: NO_RULE });
      return wish.fallback === APPROVE && !wish.review;
    });
  });
}

/** The test period under some settings, which have the names that a policy's file gives them. */
function replay(data, settings) {
  const decisions = allocate(data, settings);
  return { ...figuresOf(data, settings, decisions), decisions };
}
