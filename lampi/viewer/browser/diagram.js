// The lanes. Only what is in view is drawn, so the keys that move among cards are handled here.
const ROW = 42, TOP = 42, NARROWEST = 190, WIDEST = 340;
const laneOf = new Map(run.lanes.map(([name], index) => [name, index]));
let width = NARROWEST;
const x = (lane) => (laneOf.get(lane) + 0.5) * width;
const y = (row) => TOP + (row + 0.75) * ROW;

/** The card that has the focus, or is about to get it, is drawn even out of view. */
function draw(wanted = null) {
  if (view !== "lanes") return;
  const { scrollLeft: left, scrollTop: top, clientWidth, clientHeight } = $("lanes");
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
  const focused = $("cards").contains(document.activeElement) && cards[document.activeElement.dataset.card];
  const isDrawn = (card) => card === focused || card === wanted || seen(x(card.lane), y(card.row), x(card.lane), y(card.row));
  $("cards").replaceChildren(...cards.filter(isDrawn).map((card) => cardOf(card, done)));
  if (focused) openerOf(focused).focus({ preventScroll: true });
  const heads = run.lanes.filter(([name]) => seen(x(name), top, x(name), top)).map(([name, text]) => {
    const className = name === mover && now < last ? "head moving" : "head";
    const style = `left:${x(name) - width / 2}px;width:${width}px`;
    return make("div", { className, style, title: text }, make("b", {}, who(name)), make("span", {}, text));
  });
  $("heads").replaceChildren(...heads);
}

function cardOf(card, done) {
  const { row, lane, kind, title, text, to } = card;
  const leftward = kind === "message" && (to === null ? laneOf.get(lane) === run.lanes.length - 1 : x(to) < x(lane));
  const wide = kind === "message" && to !== null ? width - 8 : kind === "message" ? width / 2 : width - 18;
  const left = kind !== "message" ? x(lane) - wide / 2 : leftward ? x(lane) - wide : x(lane);
  const classes = ["card", kind, leftward && "leftward", row >= done && "future"];
  const style = `left:${left}px;top:${y(row)}px;width:${wide}px`;
  const attributes = { className: classes.filter(Boolean).join(" "), style, title: `${title} ${text}` };
  return opener(card, attributes, make("b", {}, title), make("span", {}, text));
}

function layOut() {
  const room = $("lanes").clientWidth;
  width = Math.max(NARROWEST, Math.min(WIDEST, Math.floor(room / run.lanes.length)));
  $("sheet").style.cssText = `width:${Math.max(room, width * run.lanes.length)}px;height:${y(rows.length)}px`;
  draw();
}

function reveal(lane, row = rowsDone() - 0.5) {
  const diagram = $("lanes"), down = y(row) - diagram.scrollTop, across = x(lane) - diagram.scrollLeft;
  if (down < TOP + ROW || down > diagram.clientHeight - ROW / 2) diagram.scrollTop += down - diagram.clientHeight / 2;
  if (across < width / 2 || across > diagram.clientWidth - width / 2) diagram.scrollLeft += across - diagram.clientWidth / 2;
}

function focusCard(card) {
  reveal(card.lane, card.row);
  draw(card);
  openerOf(card).focus({ preventScroll: true });
}

$("cards").onkeydown = (event) => {
  const index = Number(event.target.dataset.card);
  const target = event.key === "Tab" ? index + (event.shiftKey ? -1 : 1) : stepBy(event.key, index, cards.length);
  if (!cards[target]) return;
  event.preventDefault();
  focusCard(cards[target]);
};
