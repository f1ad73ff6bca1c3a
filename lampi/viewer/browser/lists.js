// The transcript, the table of calls and the view of time. One search narrows all three.
const AT_ONCE = 1000, GLIMPSE = 200;
const HUES = [215, 140, 310, 185, 25, 250, 85]; // of speakers; red is kept for failures
let order = "number", falling = false, limit = AT_ONCE;

const COLUMNS = {
  number: { title: "#", key: (call) => call.card, text: (call) => number(cards[call.card].call + 1) },
  name: { title: "Name", key: (call) => call.name, text: (call) => call.name },
  said: { title: "Asked and answered" },
  tokens: { title: "Tokens", key: (call) => call.tokens, text: (call) => (call.tokens ? number(call.tokens) : "") },
  cost: { title: "Cost", key: (call) => call.usd, text: (call) => call.price },
  time: { title: "Time", key: (call) => call.seconds, text: took },
};
const CLOCKS = {
  measured: "",
  inferred: "The times of this run were not recorded, so the starts are inferred and tools have no duration.",
  rounds: "No call took any time, so each is drawn as one round.",
};

const promptOf = (call) => (call.said.length ? pool[call.said.at(-1)][1] : "");
const isAmiss = (call) => call.state !== "answered";
const toneOf = (call) => (isAmiss(call) ? "amiss" : call.tool ? "tool" : "model");

/** A test of whether a card holds what is sought, in either case. Each text of the pool is read once. */
function matcher() {
  const sought = $("search").value.trim().toLowerCase(), known = new Map();
  const has = (text) => text.toLowerCase().includes(sought);
  const noted = (index) => known.get(index) ?? known.set(index, [pool[index]].flat().some(has)).get(index);
  return (card) => {
    if (!sought || has(who(card.lane))) return true;
    if (card.call === null) return has(card.title) || has(wholeOf(card));
    const call = calls[card.call];
    return has(call.name) || has(call.state) || noted(call.answer) || call.said.some(noted);
  };
}

/** Put the first of those found into a list, with a button for more. */
function fill(list, found, total, show) {
  const more = () => {
    const next = found[limit];
    limit += AT_ONCE;
    showList();
    openerOf(next).focus();
  };
  const rest = found.length > limit ? [make("button", { className: "more", onclick: more }, "Show more")] : [];
  const shown = document.createDocumentFragment();
  for (const card of found.slice(0, limit)) shown.append(show(card));
  list.replaceChildren(shown, ...rest, ...(found.length ? [] : [make("p", { className: "faint" }, "Nothing to show.")]));
  $("found").value = found.length === total ? number(total) : `${number(found.length)} of ${number(total)}`;
}

function turnOf(card) {
  const call = calls[card.call], lane = run.lanes.length > 1 && who(card.lane);
  const turn = (className, speaker, facts, ...texts) => {
    const head = opener(card, {}, make("b", {}, speaker), make("span", { className: "faint" }, facts));
    return make("article", { className }, head, ...texts);
  };
  const text = (words, className = "text") => make("p", { className }, words);
  if (card === ending) return turn(run.status === "ok" ? "ending" : "ending amiss", card.title, "", text(wholeOf(card)));
  if (!call) return turn("message", who(card.lane), `on ${card.title}${card.to ? ` to ${who(card.to)}` : ""}`, text(wholeOf(card)));
  const facts = joined(`#${number(card.call + 1)}`, lane, isAmiss(call) && call.state, call.price, took(call));
  const asked = call.tool || card.call === 0 || $("prompts").checked ? [text(promptOf(call), "prompt")] : [];
  const element = turn(toneOf(call), call.name, facts, ...asked, text(pool[call.answer]));
  element.style.setProperty("--hue", HUES[speakers.get(call.name) % HUES.length]);
  return element;
}

const speakers = new Map([...new Set(calls.map((call) => call.name))].map((name, index) => [name, index]));

function showTranscript() {
  const turns = cards.filter((card) => card.kind === "ask" || card.kind === "message" || card === ending);
  fill($("turns"), turns.filter(matcher()), turns.length, turnOf);
}

const foundCalls = () => calls.map((call) => cards[call.card]).filter(matcher());

function showTable() {
  const { key } = COLUMNS[order], keyOf = (card) => key(calls[card.call]);
  const found = foundCalls().sort((one, other) => ((keyOf(one) > keyOf(other)) - (keyOf(one) < keyOf(other))) * (falling ? -1 : 1));
  for (const head of $("columns").querySelectorAll("button")) {
    head.ariaPressed = head.name === order;
    head.dataset.arrow = head.name !== order ? "" : falling ? " ↓" : " ↑";
  }
  fill($("table"), found, calls.length, (card) => {
    const call = calls[card.call];
    const answer = (isAmiss(call) ? `${call.state} ` : "") + pool[call.answer].slice(0, GLIMPSE);
    const said = [make("span", { className: "faint" }, promptOf(call).slice(0, GLIMPSE)), make("span", {}, answer)];
    const cells = Object.entries(COLUMNS).map(([className, { text }]) => make("span", { className }, ...(text ? [text(call)] : said)));
    return opener(card, { className: `row ${toneOf(call)}` }, ...cells);
  });
}

function sortBy(name) {
  falling = name === order ? !falling : name !== "number" && name !== "name";
  order = name;
  relist();
}

function showTime() {
  const origin = calls.reduce((least, call) => Math.min(least, call.start), Infinity);
  const span = calls.reduce((most, call) => Math.max(most, call.start + call.seconds - origin), 0) || 1;
  const mark = (share) => (run.clock === "rounds" ? `${+(share * span).toFixed(1)}` : duration(share * span));
  $("clock").textContent = CLOCKS[run.clock];
  $("axis").replaceChildren(...[0, 0.5, 1].map((share) => make("span", {}, mark(share))));
  const found = foundCalls().sort((one, other) => calls[one.call].start - calls[other.call].start);
  fill($("bars"), found, calls.length, (card) => {
    const call = calls[card.call], label = `${number(card.call + 1)} ${call.name}`;
    const style = `margin-left:${(100 * (call.start - origin)) / span}%;width:${(100 * call.seconds) / span}%`;
    const track = make("span", { className: "track" }, make("i", { style }));
    const attributes = { className: `bar ${toneOf(call)}`, title: joined(label, who(card.lane), call.state, call.price) };
    return opener(card, attributes, make("span", {}, label), track, make("span", { className: "time" }, took(call)));
  });
}

function showList() {
  ({ transcript: showTranscript, calls: showTable, time: showTime })[view]?.();
}

/** After the search or the order has changed. */
function relist() {
  limit = AT_ONCE;
  showList();
  $(view).scrollTop = 0;
  remember();
}

$("columns").append(...Object.entries(COLUMNS).map(([name, { title, key }]) =>
  key ? make("button", { name, className: name, onclick: () => sortBy(name) }, title) : make("span", { className: name }, title)));
for (const list of [$("turns"), $("table"), $("bars")]) {
  list.onkeydown = (event) => {
    const buttons = [...list.querySelectorAll("button")];
    const target = buttons[stepBy(event.key, buttons.indexOf(event.target), buttons.length)];
    if (!target) return;
    event.preventDefault();
    target.focus();
  };
}
