// Users' text only ever enters the page as text nodes and attribute values.

const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#8c510a"];
const SIDE_BY_SIDE = 5, SHORT_LIST = 40, LONGEST_CELL = 160;
const token = location.hash.match(/token=(.+)/)?.[1];
const part = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const make = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const draw = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const styled = (node, style) => (Object.assign(node.style, style), node);
const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const percent = (share) => (share > 0.99 ? "over 99%" : share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`);
const amount = (value) =>
  typeof value !== "number" ? value
  : value.toLocaleString("en", { maximumSignificantDigits: 4 });

async function ask(path, body, type = "application/json") {
  const headers = { "Content-Type": type, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", body, headers }).catch(() => {
    throw new Error("The server does not answer. Ask whoever started it.");
  });
  if (!response.ok) throw new Error((await response.json()).error.replace(/^rows, row 1, column /, ""));
  return response;
}

function say(headline, sureness = "", warning = "") {
  part("headline").textContent = headline;
  part("sureness").textContent = sureness;
  part("warning").textContent = warning;
  part("warning").hidden = !warning;
}

// The form

function field(column, at) {
  const id = `field-${at}`, start = column.typical ?? "", own = { id, "aria-describedby": `${id}-hint` };
  const options = (column.choices ?? []).map((choice) => new Option(choice, choice, choice === start, choice === start));
  const hint = column.low === undefined ? "" : `seen: ${column.low} to ${column.high} ${column.unit}`;
  const wide = column.kind === "text" || column.kind === "vector";
  const controls =
    wide ? [make("textarea", { ...own, rows: 2 })]
    : !column.choices ? [make("input", { ...own, value: start, ...(Number(column.low) >= 0 && { inputmode: "decimal" }) })]
    : options.length <= SHORT_LIST ? [make("select", own, new Option("(not known)", ""), ...options)]
    : [make("input", { ...own, value: start, list: `${id}-list` }), make("datalist", { id: `${id}-list` }, ...options)];
  const label = make("label", { for: id }, column.name);
  return make("div", { class: wide || options.length > SHORT_LIST ? "wide" : "" }, label, ...controls, make("small", { id: `${id}-hint` }, hint));
}

const typedRow = (model) =>
  Object.fromEntries(model.columns.map((column, at) => [column.name, part(`field-${at}`).value.trim() || null]));

// The answer

function showAnswer(model, why, notes) {
  const often = `${Math.round(10 * model.level)} times in 10`;
  const empty = Object.keys(why.estimates);
  const guessed = empty.length && `Estimated from the other fields: ${empty.join(", ")}.`;
  const unusual =
    why.unusual &&
    !empty.includes(why.unusual) &&
    `Take care: ${why.unusual} is unlike anything in the past cases, so this may be far off.`;
  let sureness = "There are too few past cases to say how sure this is.";
  if (why.low != null) {
    sureness = `The true value is between ${amount(why.low)} and ${amount(why.high)} about ${often}.`;
  } else if (why.probability != null) {
    const others = (why.plausible ?? []).filter((label) => label !== why.prediction);
    sureness = `The chance that this is right is ${percent(why.probability)}.`;
    sureness += others.length ? ` It could also be ${others.slice(0, 5).join(" or ")}.` : "";
  }
  const shown = model.task === "regression" ? `about ${amount(why.prediction)} ${model.unit}` : why.prediction;
  say(`${model.target}: ${shown}`, sureness, [unusual, guessed, ...notes].filter(Boolean).join(" ").replaceAll("rows, row 1, column ", ""));
}

function showChances(model, why) {
  const chances = model.classes.map((label, at) => [label, why[model.probabilities[at]]]);
  const least = chances.map(([, chance]) => chance).sort((a, b) => b - a)[COLOURS.length - 1] ?? 0;
  const shown = chances.filter(([, chance]) => chance != null && chance >= least).slice(0, COLOURS.length);
  part("chances-part").hidden = !shown.length;
  part("chances").replaceChildren(...shown.flatMap(([label, chance]) => [
    make("span", {}, label),
    styled(make("div", { class: "bar" }), { width: `${100 * chance}%`, background: colour(model, label) }),
    make("span", {}, percent(chance)),
  ]));
}

function showNeighbours(model, why) {
  const shown = why.neighbours.slice(0, SIDE_BY_SIDE), voters = why.neighbours.length + (why.others.count ?? 0);
  const line = (name, own, cell, attributes = {}) =>
    make("tr", attributes, make("th", { scope: "row" }, name), make("td", {}, own), ...shown.map(cell));
  const text = (value) => cut(value ?? "?", LONGEST_CELL);
  const byImportance = model.columns.toSorted((a, b) => b.importance - a.importance);
  part("neighbours").replaceChildren(
    make("thead", {}, make("tr", {}, make("td"), ...["Your case", ...shown.map((each) => each.name)].map((name) => make("th", { scope: "col" }, name)))),
    make("tbody", {},
      line(model.target, "", (each) => make("td", {}, text(each.target)), { class: "outcome" }),
      line("weight in the answer", "", (each) => make("td", {}, percent(each.share))),
      ...byImportance.map(({ name }) => line(name, text(why.row[name]), (each) =>
        make("td", { class: each.differs_most.includes(name) ? "differs" : "" }, text(each.values[name])))),
    ),
  );
  const plain = model.task === "classification" ? `${percent(why.vote)} of that weight is for ${why.prediction}. `
    : model.target_kind === "date" || amount(why.vote) === amount(why.total) ? ""
    : `They average ${amount(why.vote)}, and allowing for how they differ from yours makes that ${amount(why.total)}. `;
  part("parts").textContent =
    `The answer comes from ${voters} past cases, and the closer ones weigh more. ${plain}` +
    "Shaded cells are where each differs most from yours.";
}

// The plot

const asNumber = (kind, text) =>
  text == null ? NaN : kind === "date" ? Date.parse(text.length > 10 ? `${text.replace(" ", "T")}Z` : text) : Number(text);

function colour(model, target) {
  if (model.task === "classification") return COLOURS[model.classes.indexOf(target)] ?? "#999";
  const share = model.plot.ranked.findIndex((value) => value >= asNumber(model.target_kind, target)) / model.plot.ranked.length;
  return `hsl(${55 + 190 * share} 70% ${55 - 25 * share}%)`;
}

function ticksBetween(low, high, most) {
  const size = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = size * [1, 2, 5, 10].find((factor) => (high - low) / (size * factor) <= most);
  return Array.from({ length: most + 1 }, (_, at) => (Math.ceil(low / step) + at) * step).filter((tick) => tick <= high);
}

/** From a column's cells to pixels. It spans all but strays, and always the cells that are `needed`. */
function axis({ name, kind, choices }, cells, needed, from, to) {
  const position = (text) => (choices ? (choices.indexOf(text) + 1 || NaN) : asNumber(kind, text));
  const sorted = cells.map(position).filter(Number.isFinite).sort((a, b) => a - b), strays = Math.floor(sorted.length / 200);
  const ends = [sorted[strays], sorted.at(-1 - strays), ...needed.map(position)].filter(Number.isFinite);
  const margin = choices ? 0.6 : (Math.max(...ends) - Math.min(...ends)) / 20 || 1;
  const low = Math.min(...ends) - margin, high = Math.max(...ends) + margin;
  const pixel = (value) => (value < low || value > high ? NaN : from + ((to - from) * (value - low)) / (high - low));
  const label = (tick) =>
    kind === "date" ? new Date(tick).toISOString().slice(0, 10)
    : Math.abs(tick) < 1e4 ? String(Number(tick.toPrecision(10))) : tick.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 });
  const ticks = choices?.map((choice, at) => [at + 1, cut(choice, 9)]) ?? ticksBetween(low, high, kind === "date" ? 3 : 6).map((tick) => [tick, label(tick)]);
  const shaken = (text, at) => pixel(position(text) + (choices && at !== undefined ? 0.6 * ((at * 0.618 * from) % 1) - 0.3 : 0));
  return { name, place: shaken, ticks: ticks.map(([tick, text]) => [pixel(tick), text]).filter(([at]) => !Number.isNaN(at)) };
}

function showPlot(model, why) {
  const { axes, points, targets } = model.plot, svg = part("plot");
  if ((part("plot-part").hidden = !axes.length)) return;
  const width = svg.clientWidth || 480, height = Math.max(0.62 * width, 260), left = 83, bottom = height - 42;
  const near = why.neighbours.slice(0, SIDE_BY_SIDE), marked = [why.row, ...near.map((each) => each.values)];
  const columns = axes.map((name) => model.columns.find((column) => column.name === name));
  const outcome = { name: model.target, kind: model.target_kind, choices: model.classes.length ? model.classes : undefined };
  const xs = marked.map((row) => row[axes[0]]), others = points[1] ?? targets;
  const ys = axes[1] ? marked.map((row) => row[axes[1]]) : [String(why.prediction), ...near.map((each) => each.target)];
  const x = axis(columns[0], points[0], xs, left, width - 12), y = axis(columns[1] ?? outcome, others, ys, bottom, 8);
  const dot = (cx, cy, look) => (Number.isNaN(cx + cy) ? [] : [draw("circle", { cx, cy, ...look })]);
  const here = [x.place(xs[0]), y.place(ys[0])];
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.replaceChildren(
    draw("path", { d: `M${left} 8V${bottom}H${width - 12}`, fill: "none", stroke: "#999" }),
    ...x.ticks.map(([at, text]) => draw("text", { x: at, y: bottom + 16, "text-anchor": "middle" }, text)),
    ...y.ticks.map(([at, text]) => draw("text", { x: left - 5, y: at + 4, "text-anchor": "end" }, text)),
    draw("text", { x: (left + width) / 2, y: height - 6, "text-anchor": "middle" }, cut(x.name, 40)),
    draw("text", { transform: `translate(12 ${bottom / 2}) rotate(-90)`, "text-anchor": "middle" }, cut(y.name, 34)),
    ...targets.flatMap((target, at) => dot(x.place(points[0][at], at), y.place(others[at], at), { r: 3, opacity: 0.55, fill: colour(model, target) })),
    ...near.flatMap((each, at) => dot(x.place(xs[at + 1], at), y.place(ys[at + 1], at), { r: 5.5, stroke: "#000", fill: colour(model, each.target) })),
    ...(Number.isNaN(here[0] + here[1]) ? [] : [
      draw("path", { d: "M0-11 3-4 11-3 5 2 7 10 0 6-7 10-5 2-11-3-3-4Z", transform: `translate(${here})`, fill: "#fff", stroke: "#000", "stroke-width": 1.5 }),
    ]),
  );
  part("plot-help").textContent =
    `Each dot is a past case, placed by ${x.name} and ${y.name} and coloured by ${model.target}. ` +
    "The star is yours, and the ringed dots are the most similar.";
}

function showKey(model) {
  const byValue = model.plot.targets.toSorted((a, b) => asNumber(model.target_kind, a) - asNumber(model.target_kind, b));
  model.plot.ranked = byValue.map((target) => asNumber(model.target_kind, target));
  const entries = model.classes.length ? model.classes.slice(0, COLOURS.length) : [0.05, 0.5, 0.95].map((share) => byValue[Math.floor(share * byValue.length)]);
  part("key").replaceChildren(...entries.map((entry) => make("li", {}, styled(make("span"), { background: colour(model, entry) }), entry)));
}

// Keeping up with the form

let latest = 0;

async function update(model) {
  const turn = ++latest;
  try {
    const { rows: [why], notes } = await (await ask("explain", JSON.stringify({ rows: [typedRow(model)], level: model.level }))).json();
    if (turn !== latest) return;
    if (why.prediction === null) throw new Error("Fill in a value that past cases have too.");
    part("neighbours-part").hidden = false;
    showAnswer(model, why, notes);
    showChances(model, why);
    showNeighbours(model, why);
    showPlot(model, why);
  } catch (error) {
    if (turn !== latest) return;
    say("No prediction", "", error.message);
    for (const id of ["chances-part", "neighbours-part", "plot-part"]) part(id).hidden = true;
  }
}

async function predictFile(model) {
  const [file] = part("file").files, status = part("file-status");
  if (!file) return;
  status.replaceChildren("Working…");
  try {
    const response = await ask(`predict/file${model.level ? `?level=${model.level}` : ""}`, file, "application/octet-stream");
    const link = make("a", { href: URL.createObjectURL(await response.blob()), download: "predictions.csv" }, "Download the predictions");
    status.replaceChildren(link, ` for ${file.name}. `, decodeURIComponent(response.headers.get("nearkin-notes")));
  } catch (error) {
    status.replaceChildren(error.message);
  }
  part("file").value = "";
}

try {
  const model = await (await ask("model")).json();
  let waiting;
  const soon = () => (clearTimeout(waiting), (waiting = setTimeout(update, 150, model)));
  document.title = part("title").textContent = `Predict ${model.target}`;
  part("intro").textContent = `Describe a case. We find the most similar of ${model.rows.toLocaleString("en")} past cases, and predict from what they turned out to be.`;
  part("fields").replaceChildren(...model.columns.map(field));
  part("form").addEventListener("input", soon);
  part("form").addEventListener("reset", soon);
  part("form").addEventListener("submit", (event) => event.preventDefault());
  part("file").addEventListener("change", () => predictFile(model));
  showKey(model);
  await update(model);
} catch (error) {
  part("title").textContent = error.message;
  document.querySelector("main").remove();
}
