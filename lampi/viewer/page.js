// Draws the run that page.py describes. Texts only ever become text nodes, and only what is in view is drawn.
"use strict";
const $ = (id) => document.getElementById(id);
const run = JSON.parse($("data").textContent);
const { pool, states, rows } = run;
const ROW = 42, TOP = 42, NARROWEST = 190, WIDEST = 340, LISTED = 14, AROUND = 2;
const laneOf = new Map(run.lanes.map(([name], index) => [name, index]));
const tracks = new Map(run.tracks.process);
const sourceLines = run.sources.map((source) => source.text.split("\n"));
const last = states.length - 1;
let now = last, looking = null, chosen = null, width = NARROWEST;

function make(tag, attributes, ...children) {
  const element = Object.assign(document.createElement(tag), attributes);
  element.append(...children);
  return element;
}

/** How many of `count` rising keys are at most `limit`. */
function countUpTo(count, key, limit) {
  let low = 0;
  while (low < count) {
    const middle = (low + count) >> 1;
    if (key(middle) <= limit) low = middle + 1;
    else count = middle;
  }
  return low;
}

const position = () => states[now][0];
const rowsDone = (at = position()) => countUpTo(rows.length, (row) => rows[row], at);
const stateFrom = (at) => Math.min(last, countUpTo(states.length, (index) => states[index][0], at - 1));
const who = (name) => (name === "main" || name.includes("/") ? name : `branch ${name}`);
const number = (count) => count.toLocaleString("en");
const x = (lane) => (laneOf.get(lane) + 0.5) * width;
const y = (row) => TOP + (row + 0.75) * ROW;

/** What a track holds now, or "" if nothing. */
function current(track) {
  const count = countUpTo(track.length / 2, (index) => track[2 * index], position());
  return count ? pool[track[2 * count - 1]] : "";
}

// The diagram.

function draw() {
  const { scrollLeft: left, scrollTop: top, clientWidth, clientHeight } = $("diagram");
  const seen = (x1, y1, x2, y2) =>
    Math.max(x1, x2) > left - width && Math.min(x1, x2) < left + clientWidth + width &&
    y2 > top - ROW && y1 < top + clientHeight + ROW;
  const done = rowsDone(), mover = pool[states[now][1]], paths = [];
  const path = (kind, shape) => {
    paths.push(document.createElementNS("http://www.w3.org/2000/svg", "path"));
    paths.at(-1).setAttribute("class", kind);
    paths.at(-1).setAttribute("d", shape);
  };
  for (const [kind, at, lane, row, toLane, toRow] of run.lines) {
    const x1 = x(lane), y1 = y(row), x2 = x(toLane), y2 = y(toRow ?? rows.length - 1);
    if (!seen(x1, y1, x2, y2)) continue;
    const angle = Math.atan2(y2 - y1, x2 - x1);
    const barb = (turn) => `M${x2} ${y2}l${-9 * Math.cos(angle + turn)} ${-9 * Math.sin(angle + turn)}`;
    const head = kind === "message" ? barb(0.45) + barb(-0.45) : "";
    path(kind + (at > position() && kind !== "life" ? " future" : ""), `M${x1} ${y1}L${x2} ${y2}${head}`);
  }
  if (now < last) path("now", `M${left} ${y(done - 0.5)}h${clientWidth}`);
  const box = [Math.min(clientWidth, $("sheet").clientWidth - left), Math.min(clientHeight, $("sheet").clientHeight - top)];
  $("lines").setAttribute("viewBox", `${left} ${top} ${box.join(" ")}`);
  $("lines").style.cssText = `left:${left}px;top:${top}px;width:${box[0]}px;height:${box[1]}px`;
  $("lines").replaceChildren(...paths);
  const cards = run.cards.filter(([row, lane]) => seen(x(lane), y(row), x(lane), y(row)));
  $("cards").replaceChildren(...cards.map((card) => cardOf(card, done)));
  const heads = run.lanes.filter(([name]) => seen(x(name), top, x(name), top)).map(([name, text]) => {
    const className = name === mover && now < last ? "head moving" : "head";
    const style = `left:${x(name) - width / 2}px;width:${width}px`;
    return make("div", { className, style, title: text }, make("b", {}, who(name)), make("span", {}, text));
  });
  $("heads").replaceChildren(...heads);
}

function cardOf([row, lane, kind, title, text, call, to], done) {
  const leftward = kind === "message" && (to === null ? laneOf.get(lane) === run.lanes.length - 1 : x(to) < x(lane));
  const wide = kind === "message" && to !== null ? width - 8 : kind === "message" ? width / 2 : width - 18;
  const left = kind !== "message" ? x(lane) - wide / 2 : leftward ? x(lane) - wide : x(lane);
  const classes = ["card", kind, leftward && "leftward", row >= done && "future", call !== null && call === chosen && "chosen"];
  const onclick = () => {
    chosen = call;
    showCall();
    go(stateFrom(rows[row]), lane);
  };
  const style = `left:${left}px;top:${y(row)}px;width:${wide}px`;
  const attributes = { className: classes.filter(Boolean).join(" "), style, title: `${title} ${text}`, onclick };
  return make("button", attributes, make("b", {}, title), make("span", {}, text));
}

function layOut() {
  const room = $("diagram").clientWidth;
  width = Math.max(NARROWEST, Math.min(WIDEST, Math.floor(room / run.lanes.length)));
  $("sheet").style.cssText = `width:${Math.max(room, width * run.lanes.length)}px;height:${y(rows.length)}px`;
  draw();
}

function reveal(lane) {
  const diagram = $("diagram"), down = y(rowsDone() - 0.5) - diagram.scrollTop, across = x(lane) - diagram.scrollLeft;
  if (down < TOP + ROW || down > diagram.clientHeight) diagram.scrollTop += down - diagram.clientHeight / 2;
  if (across < 0 || across > diagram.clientWidth) diagram.scrollLeft += across - diagram.clientWidth / 2;
}

// The state, and a call.

const part = (title, ...content) => [make("h3", {}, title), ...content];
const pre = (text, className = "") => make("pre", { className }, text);
const grid = (pairs) => make("div", { className: "grid" }, ...pairs.flat().map((cell) => (cell.nodeType ? cell : make("span", {}, cell))));

/** The first few of those that exist now. */
function listing(title, all, describe = (name, text) => [name, text]) {
  const present = all.map(([name, track]) => [name, current(track)]).filter(([, item]) => item !== "");
  const more = present.length > LISTED ? [["…", `and ${number(present.length - LISTED)} more`]] : [];
  return present.length ? part(title, grid([...present.slice(0, LISTED).map((pair) => describe(...pair)), ...more])) : [];
}

function excerpt([source, line, column, length]) {
  const lines = sourceLines[source], block = pre("");
  for (let at = Math.max(1, line - AROUND); at <= Math.min(lines.length, line + AROUND); at++) {
    const start = at === line ? column : 0, from = Math.max(0, start - 100);
    const letters = Array.from(lines[at - 1].slice(0, 2 * start + 400));
    const end = at < line ? 0 : Math.max(start, start + length);
    const cut = (first, stop) => letters.slice(first, Math.min(stop, start + 200)).join("");
    block.append(make("span", { className: "faint" }, `${at}`.padStart(3) + "  "), (from ? "…" : "") + cut(from, start));
    block.append(...(end > start ? [make("mark", {}, cut(start, end))] : []), cut(end, Infinity) + "\n");
    if (at >= line) length -= Array.from(lines[at - 1]).length - start + 1;
  }
  return part(run.sources[source].name, block);
}

function processParts(view) {
  const [mode, control, place, env, frames] = view.map((index) => pool[index]);
  const pairs = (indexes) => indexes.map((index) => pool[index]);
  return [
    ...(place ? excerpt(place) : []),
    ...part("control", grid([[mode === "wait" ? "waits" : mode, control]])),
    ...(env.length || mode === "evaluate" ? part("environment", env.length ? grid(pairs(env)) : pre("∅")) : []),
    ...(frames.length ? part("continuation", grid(pairs(frames))) : []),
  ];
}

function showState() {
  const [, mover, rule, meaning] = states[now].map((index, field) => (field ? pool[index] : index));
  const viewOf = (name) => current(tracks.get(name) ?? []);
  const shown = looking && viewOf(looking) ? looking : rule ? mover : null, parts = [];
  if (shown === null) parts.push(make("h2", {}, "The end"));
  else if (shown === mover && rule) parts.push(make("h2", {}, `${who(shown)} · ${rule}`), pre(meaning, "faint"));
  else parts.push(make("h2", {}, who(shown)));
  if (now === last) {
    parts.push(...part(run.status === "ok" ? "value" : run.status, pre(run.ending)));
    parts.push(...run.conflicts.flatMap((conflict) => part("conflict", pre(conflict))));
  }
  if (shown) parts.push(...processParts(viewOf(shown)));
  parts.push(...listing("store", run.tracks.cell), ...listing("channels", run.tracks.channel));
  const others = run.tracks.process.filter(([name]) => name !== shown && tracks.size > 1);
  parts.push(...listing(shown ? "other processes" : "processes", others, (name, [mode, control]) => [
    make("button", { onclick: () => go(now, name) }, name),
    ({ wait: "waits ", done: "" }[pool[mode]] ?? `ready to ${pool[mode]} `) + pool[control],
  ]));
  const cost = run.tracks.cost.map(([, track]) => current(track)).join("");
  $("state").replaceChildren(...parts, ...(cost ? part("cost so far", pre(cost)) : []));
}

function showCall() {
  $("call").hidden = chosen === null;
  if (chosen === null) return;
  const call = run.calls[chosen];
  const close = () => {
    chosen = null;
    showCall();
    draw();
  };
  const bodies = call.bodies.map(([field, body], attempt) => {
    const whole = { ...body, [field]: body[field].map((index) => JSON.parse(pool[index])) };
    const title = attempt ? `Repair ${attempt}, as the provider got it` : "The request as the provider got it";
    return make("details", {}, make("summary", {}, title), pre(JSON.stringify(whole, null, 2), "body"));
  });
  const file = (index) => {
    const [facts, picture, text] = pool[index];
    const content = picture ? make("img", { src: picture, alt: facts }) : pre(text, "faint");
    return part("file", pre(facts, "file"), content);
  };
  $("call").replaceChildren(
    make("button", { className: "close", onclick: close, ariaLabel: "Close" }, "×"),
    make("h2", {}, call.name),
    pre(call.where, "faint"),
    ...call.said.flatMap((index) => part(pool[index][0], pre(pool[index][1]))),
    ...call.files.flatMap(file),
    ...(call.thinking ? part("thinking", pre(call.thinking, "faint")) : []),
    ...(call.origin ? part(`answer (${call.origin})`, pre(call.answer, "answer")) : part("no answer")),
    ...(call.gave ?? []).flatMap(file),
    ...(call.origin ? part("cost", pre(call.cost)) : []),
    ...bodies,
  );
}

function go(index, lane = null, scroll = lane === null) {
  [now, looking] = [Math.max(0, Math.min(last, index)), lane];
  $("slider").value = now;
  $("count").value = `step ${number(position())} of ${number(states[last][0])}`;
  if (scroll) reveal(pool[states[now][1]]);
  draw();
  showState();
}

const moves = {
  back: () => go(now - 1),
  next: () => go(now + 1),
  earlier: () => go(now && stateFrom(rows[rowsDone(states[now - 1][0]) - 1] ?? 0)),
  later: () => go(stateFrom(rows[rowsDone()] ?? Infinity)),
};
for (const [id, move] of Object.entries(moves)) $(id).onclick = move;
addEventListener("keydown", (event) => {
  const pair = { ArrowLeft: [moves.back, moves.earlier], ArrowRight: [moves.next, moves.later] }[event.key];
  if (!pair || event.altKey || event.metaKey || event.ctrlKey) return;
  event.preventDefault();
  pair[+event.shiftKey]();
});
$("slider").max = last;
$("slider").oninput = () => go($("slider").valueAsNumber);
$("diagram").onscroll = draw;
document.title = $("title").textContent = run.title;
$("status").className = $("status").textContent = run.status;
const sampled = run.stride > 1 && `the slider has one step in ${number(run.stride)}`;
$("facts").textContent = [run.spent, run.audit, sampled].filter(Boolean).join(" · ");
layOut();
go(last, null, run.status !== "ok");
new ResizeObserver(layOut).observe($("diagram"));
