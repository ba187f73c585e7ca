// The console's page. Data reaches the document only as text nodes.

/** @typedef {Record<string, string>} Queue A queue's attributes, as MQSC displays them. */
/**
 * @typedef {object} Labels
 * @property {string} kind
 * @property {string} program
 * @property {string} channel
 * @property {string} [name]
 * @property {string} [role]
 * @property {string} [io]
 * @property {string} [peer]
 * @property {string} [peer_process]
 * @property {string | null} trouble
 */
/** @typedef {Labels & Record<string, unknown>} Row An endpoint or a stream, with its figures. */
/** @typedef {{manager: string, queues: Queue[], transport: Row[], warnings: string[]}} State */
/** @typedef {{message_id: string, put_time: string, size: number, body: string}} Message */
/** @typedef {{messages: Message[], previous: number | null, next: number | null}} Page */
/** @typedef {Map<string, number>} Rates */

const HISTORY = 60;
const MOST_SERIES = 6;
const MOST_ROWS = 500;
const RECOVERY = {
  "NACKs out": "nacks_sent",
  "NACKs in": "nacks_received",
  "repairs out": "repairs_sent",
  "repairs in": "repairs_received",
  "socket drops": "socket_drops",
  lost: "messages_lost",
};

const token = new URLSearchParams(location.search).get("token");
const full = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
/** @type {{traffic: Rates[], recovery: Rates[]}} */
const past = { traffic: [], recovery: [] };
/** @type {Queue[]} */
let queues = [];
let browsed = "";

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
function find(selector, within = document) {
  const found = within.querySelector(selector);
  if (!found) throw new Error(`the page has no ${selector}`);
  return /** @type {HTMLElement} */ (found);
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/**
 * @param {string} caption
 * @param {() => void} onclick
 */
function button(caption, onclick) {
  return Object.assign(make("button", "", caption), { onclick });
}

/** @param {unknown} error */
function explain(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {string} path
 * @param {object} [order]
 */
async function ask(path, order) {
  const response = await fetch(`/api/${path}`, {
    headers: { Authorization: `Bearer ${token}` },
    ...(order && { method: "POST", body: JSON.stringify(order) }),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @param {string} text */
function tell(text, isBad = false) {
  const className = isBad ? "bad" : "";
  Object.assign(find("#notice"), { textContent: text, className, hidden: false });
}

/**
 * Replaces only the cells that differ, so that focus, clicks and selections outlive a refresh.
 * @param {HTMLElement} body
 * @param {HTMLElement[]} rows
 */
function patch(body, rows) {
  rows.forEach((row, index) => {
    const old = body.children[index];
    if (!old) return body.append(row);
    if (!old.firstChild?.isEqualNode(row.firstChild)) return old.replaceWith(row);
    [...row.children].forEach((cell, column) => {
      if (!cell.isEqualNode(old.children[column])) old.children[column].replaceWith(cell);
    });
  });
  [...body.children].slice(rows.length).forEach((row) => row.remove());
}

/** @param {Queue} queue */
function destination({ STREAMQ, STRMQOS, STRMMISS, TARGET, RNAME, RQMNAME }) {
  const target = STREAMQ || TARGET || (RNAME && `${RNAME} at ${RQMNAME}`);
  return [
    ...(target ? ["→ ", make("code", "", target)] : []),
    ...(STREAMQ ? [make("span", `tag ${STRMQOS}`, STRMQOS)] : []),
    ...(Number(STRMMISS) ? [make("span", "tag bad", `${STRMMISS} missed`)] : []),
  ];
}

/** @param {Queue} queue */
function queueRow(queue) {
  const { QUEUE, TYPE, CURDEPTH, MAXDEPTH, CAPEXPRY } = queue;
  const [value, max, isLocal] = [Number(CURDEPTH), Number(MAXDEPTH), TYPE === "QLOCAL"];
  const levels = () => ({ max, value, low: max * 0.7, high: max * 0.9, optimum: 0 });
  const meter = () => [Object.assign(make("meter", ""), levels()), ` ${full.format(max)}`];
  const actions = [button("Browse", () => browse(QUEUE, 0)), button("Edit", () => edit(QUEUE))];
  return make(
    "tr",
    "",
    make("td", "", make("code", "", QUEUE)),
    make("td", "faint", TYPE),
    make("td", "number", isLocal ? full.format(value) : ""),
    make("td", "faint", ...(isLocal ? meter() : [])),
    make("td", "", ...destination(queue)),
    make("td", "", Number(CAPEXPRY) ? `${Number(CAPEXPRY) / 10} s` : ""),
    make("td", "", ...(isLocal ? actions : [])),
  );
}

/**
 * Shows a form until `act` accepts its values, or the operator gives up.
 * @param {string} selector
 * @param {string} title
 * @param {Record<string, string>} values
 * @param {(entered: Record<string, FormDataEntryValue>) => Promise<{done: string}>} act
 */
function showForm(selector, title, values, act) {
  const dialog = /** @type {HTMLDialogElement} */ (find(selector));
  const form = /** @type {HTMLFormElement} */ (find("form", dialog));
  const [problem, submit] = [find("[role=alert]", form), find("[type=submit]", form)];
  form.reset();
  find("h2", form).textContent = title;
  problem.textContent = "";
  for (const [name, value] of Object.entries(values)) {
    Object.assign(form.elements.namedItem(name) ?? {}, { value });
  }
  find("[type=button]", form).onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    // A second click would replay twice.
    submit.toggleAttribute("disabled", true);
    try {
      tell((await act(Object.fromEntries(new FormData(form)))).done);
      dialog.close();
      if (browsed) await browse(browsed, 0);
    } catch (error) {
      problem.textContent = explain(error);
    }
    submit.toggleAttribute("disabled", false);
  };
  dialog.showModal();
}

/** @param {string} [existing] */
function edit(existing) {
  const before = queues.find((queue) => queue.QUEUE === existing) ?? {};
  find("[name=QUEUE]").toggleAttribute("readonly", Boolean(existing));
  showForm("#editor", existing ? `Edit ${existing}` : "New queue", before, ({ QUEUE, ...all }) => {
    // What the operator left alone may have been changed by somebody else meanwhile.
    const changed = Object.entries(all).filter(([keyword, value]) => value !== before[keyword]);
    const attributes = Object.fromEntries(changed);
    return ask("queue", { name: QUEUE, is_new: !existing, attributes });
  });
}

/** @param {string} [messageId] */
function replay(messageId) {
  const from = browsed;
  const to = queues.find((queue) => queue.STREAMQ === from)?.QUEUE ?? "";
  const title = `Replay ${messageId ? "one message" : "all messages"} of ${from}`;
  showForm("#replayer", title, { to }, ({ to, remove }) =>
    ask("replay", { from, to: String(to).trim(), remove: Boolean(remove), message_id: messageId }),
  );
}

/**
 * @param {Message} message
 * @param {number} number
 */
function messageRow({ body, size, ...descriptor }, number) {
  const fields = make("pre", "", JSON.stringify(descriptor, null, 2));
  return make(
    "tr",
    "",
    make("td", "number faint", String(number)),
    make("td", "", descriptor.put_time.slice(0, 23).replace("T", " ")),
    make("td", "number", full.format(size)),
    make("td", "wide", make("details", "", make("summary", "", body), fields)),
    make("td", "", button("Replay", () => replay(descriptor.message_id))),
  );
}

/**
 * @param {string} queue
 * @param {number} skip
 */
async function browse(queue, skip) {
  try {
    const page = /** @type {Page} */ (await ask("browse", { queue, skip }));
    find("#browsed").textContent = browsed = queue;
    const rows = page.messages.map((message, index) => messageRow(message, skip + index + 1));
    find("#messages").replaceChildren(...rows);
    for (const way of /** @type {const} */ (["previous", "next"])) {
      const onclick = () => browse(queue, page[way] ?? 0);
      Object.assign(find(`#${way}`), { disabled: page[way] === null, onclick });
    }
    find("#browser").hidden = false;
    find("#browser").scrollIntoView({ block: "nearest" });
  } catch (error) {
    tell(explain(error), true);
  }
}

/**
 * The sum of those of the named figures that the row has, if it has any.
 * @param {Row} row
 * @param {string[]} names
 */
function sum(row, names, suffix = "") {
  const found = names.map((name) => row[name + suffix]).filter((it) => typeof it === "number");
  return found.length ? found.reduce((total, figure) => total + figure) : undefined;
}

/** @param {Row} row */
function transportRow(row) {
  const peer = [row.peer_process, row.peer].filter(Boolean).join(" at ");
  const [before, name, after] = {
    endpoint: [`${row.program}[${row.pid}] ${row.role} `, row.channel.split("?")[0], row.io],
    subscriber: [`to ${peer}`, "", ""],
    source: ["", row.name, peer && `from ${peer}`],
  }[row.kind] ?? [`${row.kind} `, row.name, peer && `to ${peer}`];
  const messages = ["messages", "messages_sent", "messages_received"];
  const figures = [
    sum(row, messages),
    sum(row, messages, "_per_sec"),
    sum(row, ["lag"]),
    sum(row, ["nacks", "nacks_sent", "nacks_received"]),
    sum(row, ["repairs", "repairs_sent", "repairs_received"]),
    sum(row, ["lost", "messages_lost"]),
  ];
  return make(
    "tr",
    row.kind === "endpoint" ? row.kind : `stream ${row.kind}`,
    make("td", "", before ?? "", make("code", "", name ?? ""), make("span", "faint", ` ${after}`)),
    ...figures.map((figure) => make("td", "number", figure === undefined ? "" : full.format(figure))),
    make("td", "bad", row.trouble ?? ""),
  );
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  element.textContent = text;
  return element;
}

/**
 * Adds the latest rates to a plot, and draws the busiest of its series.
 * @param {keyof past} id
 * @param {Rates} latest
 */
function plot(id, latest) {
  const samples = (past[id] = [...past[id], latest].slice(-HISTORY - 1));
  const peak = (/** @type {string} */ name) => Math.max(...samples.map((it) => it.get(name) ?? 0));
  const all = [...new Set(samples.flatMap((sample) => [...sample.keys()]))];
  const busiest = all.toSorted((a, b) => peak(b) - peak(a)).slice(0, MOST_SERIES);
  const names = all.filter((name) => busiest.includes(name));
  const highest = Math.max(4, ...names.map(peak));
  const step = 10 ** Math.floor(Math.log10(highest));
  const top = Math.ceil(highest / step) * step;

  const svg = find(`#${id} svg`);
  const [left, right, bottom] = [44, svg.clientWidth - 2, svg.clientHeight - 20];
  const x = (/** @type {number} */ age) => right - (age / HISTORY) * (right - left);
  const y = (/** @type {number} */ rate) => bottom - (rate / top) * (bottom - 8);
  const grid = [0, top / 2, top].flatMap((rate) => [
    shape("line", { x1: left, x2: right, y1: y(rate), y2: y(rate) }),
    shape("text", { x: left - 6, y: y(rate) + 4, "text-anchor": "end" }, short.format(rate)),
  ]);
  const lines = names.map((name, index) => {
    const points = samples.map((it, at) => [x(samples.length - 1 - at), y(it.get(name) ?? 0)]);
    return shape("polyline", { class: `series-${index}`, points: points.join(" ") });
  });
  svg.replaceChildren(
    ...grid,
    shape("text", { x: left, y: bottom + 16 }, "a minute ago"),
    shape("text", { x: right, y: bottom + 16, "text-anchor": "end" }, "now"),
    ...lines,
  );
  const keys = names.map((name, index) =>
    make("li", `series-${index}`, name, " ", make("b", "", short.format(latest.get(name) ?? 0))),
  );
  find(`#${id} .legend`).replaceChildren(...keys);
}

/** @param {Row[]} rows */
function plotRates(rows) {
  /** @type {Rates[]} */
  const [traffic, recovery] = [new Map(), new Map()];
  /** @type {(rates: Rates, name: string, row: Row, figures: string[]) => unknown} */
  const add = (rates, name, row, figures) =>
    rates.set(name, (rates.get(name) ?? 0) + (sum(row, figures, "_per_sec") ?? 0));
  for (const row of rows) {
    if (row.kind === "endpoint") {
      Object.entries(RECOVERY).forEach(([name, figure]) => add(recovery, name, row, [figure]));
    } else if (row.kind !== "subscriber") {
      add(traffic, `${row.name} ${row.kind === "source" ? "in" : "out"}`, row, ["messages"]);
    }
  }
  plot("traffic", traffic);
  plot("recovery", recovery);
}

/** @param {State} state */
function show(state) {
  queues = state.queues;
  find("#manager").textContent = state.manager;
  patch(find("#queues"), queues.map(queueRow));
  patch(find("#names"), queues.map((queue) => make("option", "", queue.QUEUE)));
  // Past the limit, only what is in trouble is listed.
  const listed = state.transport.filter((row, index) => index < MOST_ROWS || row.trouble);
  patch(find("#transport"), listed.map(transportRow));
  // The first sample has no rates yet.
  const isMeasured = (/** @type {Row} */ row) => row.messages_sent_per_sec !== null;
  const endpoints = state.transport.filter((row) => row.kind === "endpoint");
  if (!endpoints.length || endpoints.some(isMeasured)) plotRates(state.transport);
  const unlisted = state.transport.length - listed.length;
  return [...state.warnings, ...(unlisted ? [`${unlisted} rows are left to tickwire stat`] : [])];
}

async function refresh() {
  const problems = await ask("state").then(show, (error) => [`No answer: ${explain(error)}`]);
  const className = problems.length ? "bad" : "";
  Object.assign(find("#link"), { textContent: `● ${problems.join("; ") || "Live"}`, className });
  setTimeout(refresh, 1000);
}

find("#create").onclick = () => edit();
find("#replay-all").onclick = () => replay();
find("#close-browser").onclick = () => {
  browsed = "";
  find("#browser").hidden = true;
};
await refresh();

export {};
