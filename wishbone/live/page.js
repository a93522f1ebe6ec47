// Whatever comes from the router is set as text, never as markup.
const WIDTH = 156, HEIGHT = 54, COLUMN = 316, ROW = 82, MARGIN = 20, GAUGE = 44, LABEL = 96;
const SMALLEST_SCALE = 0.6;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const byId = (id) => document.getElementById(id);
const clock = (epoch) => new Date(epoch * 1000).toLocaleTimeString([], { hour12: false });
const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const nameOf = (route) => `${route.source}.${route.source_queue} → ${route.target}.${route.target_queue}`;

function html(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// The middle of a module's left side.
const pixels = ([column, row]) => [MARGIN + column * COLUMN, MARGIN + row * ROW + HEIGHT / 2];

function drawModule(module, point, before) {
  const [x, y] = pixels(point);
  const isFailing = before && module.failed > before.failed;
  const notes = [module.state !== "ok" && module.state, module.failed && `${compact.format(module.failed)} failed`];
  const note = notes.filter(Boolean).join(", ");
  return svg(
    "g",
    { class: `module ${module.role} ${module.state} ${isFailing ? "failing" : ""}`, transform: `translate(${x} ${y})` },
    svg("title", {}, [module.name, module.kind, module.trouble].filter(Boolean).join("\n")),
    svg("rect", { y: -HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: module.role === "step" ? 6 : 16 }),
    svg("text", { class: "name", x: 14, y: note ? -9 : -3 }, cut(module.name, 16)),
    svg("text", { x: 14, y: note ? 5 : 13 }, cut(module.kind, 22)),
    svg("text", { class: "note", x: 14, y: 19 }, note),
  );
}

// Return a route's path, where it ends, and the middle of the stretch that has its label.
function trace(from, bends, to, labelsLast) {
  const [[fromX, fromY], [toX, toY]] = [pixels(from), pixels(to)];
  if (to[0] <= from[0]) {
    const [right, below] = [fromX + WIDTH, Math.max(fromY, toY) + ROW / 2];
    const back = `C${right + 36} ${fromY} ${right + 36} ${below} ${right} ${below}H${toX}`;
    const path = `M${right} ${fromY}${back}C${toX - 40} ${below} ${toX - 40} ${toY} ${toX - 6} ${toY}`;
    return { path, end: [toX, toY], label: [(right + toX) / 2, below + 14] };
  }
  const points = [from, ...bends, to].map(pixels);
  const stretches = points.slice(1).map(([x, y], at) => [points[at][0] + WIDTH, points[at][1], x, y]);
  // The label needs a straight piece: routes that fan out are apart after the turn, and those that merge before it.
  const curves = stretches.map(([x1, y1, x2, y2], at) => {
    const [start, end] = at ? [x1, x2 - 6] : labelsLast ? [x1, x2 - LABEL] : [x1 + LABEL - 10, x2 - 6];
    return `${x1} ${y1}H${start}C${(start + end) / 2} ${y1} ${(start + end) / 2} ${y2} ${end} ${y2}H${x2 - 6}`;
  });
  const [x1, y1, x2, y2] = stretches[0];
  const label = labelsLast ? [x2 - LABEL / 2 - 8, y2] : [x1 + LABEL / 2, y1];
  return { path: `M${curves.join("L")}`, end: [toX, toY], label };
}

function drawRoute(route, rate, { path, end: [endX, endY], label: [x, y] }) {
  const fill = Math.min(route.waiting / route.capacity, 1);
  const queues = [route.source_queue, route.target_queue].filter((name) => name !== "outbox" && name !== "inbox");
  const gauge = { x: x - GAUGE / 2, y: y + 6, height: 4, rx: 2 };
  const pace = svg("tspan", { class: "rate" }, rate === undefined ? "" : `${compact.format(rate)}/s`);
  const waiting = [
    svg("rect", { class: "track", ...gauge, width: GAUGE }),
    svg("rect", { class: "fill", ...gauge, width: GAUGE * fill }),
    svg("text", { x, y: y + 22, "text-anchor": "middle" }, `${compact.format(route.waiting)} waiting`),
  ];
  return svg(
    "g",
    { class: `route ${fill === 1 ? "full" : rate ? "moving" : ""}` },
    svg("title", {}, `${nameOf(route)}\n${route.taken} taken, ${route.waiting} waiting, ${route.dropped} dropped`),
    svg("path", { d: path }),
    svg("path", { class: "head", d: `M${endX} ${endY}l-8 -4.5v9z` }),
    svg("text", { x, y: y - 7, "text-anchor": "middle" }, queues.length ? `${cut(queues.join(" → "), 11)} ` : "", pace),
    ...(route.waiting ? waiting : []),
  );
}

function drawBridge({ path, end: [endX, endY], label: [x, y] }) {
  return svg(
    "g",
    { class: "route" },
    svg("path", { d: path, "stroke-dasharray": "2 5" }),
    svg("path", { class: "head", d: `M${endX} ${endY}l-8 -4.5v9z` }),
    svg("text", { x, y: y - 7, "text-anchor": "middle" }, "via broker"),
  );
}

function drawGraph(picture, layout, before) {
  const taken = new Map(before?.routes.map((route) => [nameOf(route), route.taken]));
  const earlier = new Map(before?.modules.map((module) => [module.name, module]));
  const count = (side, name) => picture.routes.filter((route) => route[side] === name).length;
  const routes = picture.routes.map((route, at) => {
    const moved = Math.max(route.taken - taken.get(nameOf(route)), 0);
    const fansOut = count("source", route.source) >= count("target", route.target);
    const shape = trace(layout.modules[route.source], layout.bends[at], layout.modules[route.target], fansOut);
    return drawRoute(route, Number.isNaN(moved) ? undefined : moved / (picture.time - before.time), shape);
  });
  const bridges = picture.bridges.map(([sender, receiver], at) =>
    drawBridge(trace(layout.modules[sender], layout.bends[routes.length + at], layout.modules[receiver], true)),
  );
  const modules = picture.modules.map((one) => drawModule(one, layout.modules[one.name], earlier.get(one.name)));
  const graph = byId("graph");
  graph.replaceChildren(...routes, ...bridges, ...modules);
  const box = graph.getBBox();
  const [width, height] = [box.width + 2 * MARGIN, box.height + 2 * MARGIN];
  const scale = Math.max(Math.min((byId("map").clientWidth - 2 * MARGIN) / width, 1), SMALLEST_SCALE);
  graph.setAttribute("viewBox", `${box.x - MARGIN} ${box.y - MARGIN} ${width} ${height}`);
  graph.setAttribute("width", width * scale);
  graph.setAttribute("height", height * scale);
}

function fillTable(id, headings, rows = []) {
  const row = (tag, cells) => html("tr", ...cells.map((cell) => html(tag, cell)));
  // Left alone, its text can be selected.
  if (byId(id).dataset.rows === JSON.stringify(rows)) return;
  byId(id).dataset.rows = JSON.stringify(rows);
  byId(id).hidden = !rows.length;
  byId(id).querySelector("table").replaceChildren(row("th", headings), ...rows.map((cells) => row("td", cells)));
}

function say(text, isBad) {
  byId("verdict").textContent = text;
  byId("verdict").className = isBad ? "bad" : "";
}

function draw({ picture, layout, verdict, triggers, runs }, before) {
  document.title = byId("name").textContent = picture.name;
  const totals = Object.entries(picture.books);
  byId("books").replaceChildren(...totals.map(([name, n]) => html("div", html("dt", name), html("dd", n.toLocaleString("en")))));
  say(verdict || "Nothing is held up.", verdict);
  drawGraph(picture, layout, before);
  fillTable("failures", ["Time", "Queue", "Error", "Data"], picture.failures.map((one) => [clock(one.time), one.queue, one.error, one.data]));
  fillTable("triggers", ["Workflow", "Source", "Folder", "Pattern"], triggers?.map((one) => [one.workflow, one.source, one.location, one.pattern]));
  fillTable("runs", ["Time", "Workflow", "File", "Outcome"], runs?.map((one) => [clock(one.time), one.workflow, one.file, one.ok ? "ok" : `failed: ${one.summary}`]));
}

async function refresh(before) {
  let state;
  try {
    state = await (await fetch("state")).json();
  } catch {
    say("The router does not answer.", true);
  }
  setTimeout(refresh, 1000, state?.picture);
  if (state) draw(state, before);
}

refresh();
