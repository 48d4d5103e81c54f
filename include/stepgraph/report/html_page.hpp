// The page around a plan's data. Its script makes text nodes only, so no name becomes markup.
#pragma once

#include <string_view>

namespace stepgraph::detail::report {

inline constexpr std::string_view page_head = R"html(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>Plan</title>
<style>
:root { --paper: #fff; --ink: #1c2330; --soft: #626b7a; --rule: #dfe3ea; --wash: #f4f6f9; }
@media (prefers-color-scheme: dark) {
  :root { --paper: #14181f; --ink: #e6e9ef; --soft: #9aa3b2; --rule: #303744; --wash: #1d232d; }
}
body { max-width: 1200px; margin: 0 auto; padding: 20px 24px 48px; background: var(--paper);
       color: var(--ink); font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 22px; }
h2 { margin: 20px 0 6px; font-size: 15px; }
p, ul { margin: 2px 0; }
small, th, .soft { color: var(--soft); font-size: 12.5px; font-weight: normal; }
h2 small, h2 label { margin-left: 12px; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 14px 3px 0; border-bottom: 1px solid var(--rule); text-align: left;
         vertical-align: top; }
.figure { text-align: right; white-space: nowrap; }
.device { white-space: nowrap; }
.device i { display: inline-block; width: 10px; height: 10px; margin-right: 6px; border-radius: 2px; }
.choice { cursor: pointer; }
.choice:hover, .chosen { background: var(--wash); }
.scroll { max-height: 460px; overflow: auto; }
summary { margin-top: 4px; cursor: pointer; }
svg { display: block; width: 100%; }
svg text { fill: var(--soft); font-size: 12px; }
svg .label { fill: #fff; font-size: 10.5px; text-anchor: middle; pointer-events: none; }
.lane { fill: var(--wash); }
.edge { fill: none; stroke: var(--soft); stroke-opacity: .45; }
.block { stroke: var(--paper); stroke-width: .6; }
.bound { stroke: var(--ink); stroke-dasharray: 4 3; }
.faded { opacity: .13; }
#tip { position: fixed; max-width: 440px; padding: 6px 9px; border-radius: 4px; font-size: 12.5px;
       background: var(--ink); color: var(--paper); white-space: pre-line; pointer-events: none; }
</style>
<noscript>This page needs JavaScript.</noscript>
<div id="tip" hidden></div>
<script id="data" type="application/json">)html";

inline constexpr std::string_view page_tail = R"html(</script>
<script>
"use strict";
const plan = JSON.parse(document.getElementById("data").textContent);
const WIDTH = 1200, LEFT = 100;
const PALETTE = ["#2f6fd0", "#d9730d", "#1f9060", "#9652c4", "#cc3d5a", "#8a7d10"];
const colours = new Map(plan.devices.map((d, i) => [d.name, PALETTE[i % PALETTE.length]]));
const colour = name => colours.get(name) ?? "#7d8696";
const reasonOf = new Map(plan.reasons.flatMap(r => r.ids.map(id => [id, r])));
const largest = values => values.reduce((a, b) => Math.max(a, b), 0);
const cut = (text, length) => text.length > length ? text.slice(0, length - 1) + "\u2026" : text;

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return `${Number(value.toPrecision(3))} ${units[unit]}`;
}
const size = bytes => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const price = cost => scaled(cost, 1000,
    plan.cost_unit === "uJ" ? ["\u00b5J", "mJ", "J"] : ["\u00b5s", "ms", "s"]);

function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[key] = value; else node.setAttribute(key, value);
  }
  for (const child of children.flat(2)) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const picture = (height, ...children) => svg("svg", {viewBox: `0 0 ${WIDTH} ${height}`}, children);
const heading = (title, note, ...more) => html("h2", {}, title, html("small", {}, note), more);
const axisText = (x, y, text, anchor = "end") => svg("text", {x, y, "text-anchor": anchor}, text);
const chip = name =>
    html("span", {class: "device"}, html("i", {style: `background:${colour(name)}`}), cut(name, 40));

// A title that starts with # is that of a column of figures.
function table(titles, rows, attributesOf = () => ({})) {
  const cell = (tag, content, i) => html(tag, titles[i][0] === "#" ? {class: "figure"} : {}, content);
  return html("table", {},
      html("tr", {}, titles.map((title, i) => cell("th", title.replace("#", ""), i))),
      rows.map((row, r) => html("tr", attributesOf(r), row.map((c, i) => cell("td", c, i)))));
}

const tip = document.getElementById("tip");
document.onpointermove = event => {
  tip.hidden = !event.target.describe;
  if (tip.hidden) return;
  tip.textContent = event.target.describe();
  tip.style.left = Math.max(0, Math.min(event.clientX + 14, innerWidth - 470)) + "px";
  tip.style.top = Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4) + "px";
};

// The graph shows the operations that pass this test, and fades the rest.
let wanted = null, chosen = null;
function choose(element, test) {
  chosen?.classList.remove("chosen");
  [chosen, wanted] = chosen === element ? [null, null] : [element, test];
  chosen?.classList.add("chosen");
  drawGraph();
  graphBox.querySelector(".node:not(.faded)")?.scrollIntoView({block: "nearest"});
}
const chooser = test => ({class: "choice", onclick: event => choose(event.currentTarget, test)});

function deviceTable() {
  return table(["device", "#operations", "#steps", "#work", "#copies", "#copying", "#weights"],
      plan.devices.map(d => [chip(d.name), d.operations, d.steps, price(d.work), d.copies,
                             price(d.copying), size(d.weight_bytes)]));
}

// A copy is in the lane of the device that makes it. With timings, each lane has a second row.
const time = us => scaled(us, 1000, ["\u00b5s", "ms", "s"]);
const timeOf = step => step.estimated_us * step.expected_runs;
const measuredOf = new Map();
for (const [index, , us] of plan.measured) measuredOf.set(index, (measuredOf.get(index) ?? 0) + us);
const measured = index => measuredOf.has(index) ? time(measuredOf.get(index)) : "";
function timeline() {
  const names = plan.devices.map(d => d.name);
  const laneOf = step => step.device === undefined ? plan.devices.length : names.indexOf(step.device);
  if (plan.steps.some(step => step.device === undefined)) names.push("control");
  let sum = 0;
  const estimates = plan.steps.map((step, index) => {
    const start = plan.overlaps ? step.start_us : sum;
    sum += timeOf(step);
    return [index, start, timeOf(step)];
  });
  const total = largest([...estimates, ...plan.measured].map(([, start, us]) => start + us));
  const rows = plan.measured.length ? ["", "measured"] : [""], lane = 22 * rows.length + 4;
  const scale = (WIDTH - LEFT) / (total || 1), bottom = lane * names.length;
  const bar = row => ([index, start, us]) => {
    const step = plan.steps[index];
    return svg("rect", {
      x: LEFT + scale * start, y: lane * laneOf(step) + 22 * row, height: 20,
      width: Math.max(scale * us - 0.6, 0.8), fill: colour(step.kind === "execute" && step.device),
      "fill-opacity": row ? 0.65 : 1,
      describe: () => `Step ${index}: ${step.kind}, estimated ${time(timeOf(step))}` +
                      `${measuredOf.has(index) ? ", measured " : ""}${measured(index)}\n${step.text}`,
      ...chooser(node => node.step === index)});
  };
  return picture(bottom + 14,
      names.flatMap((name, i) => rows.flatMap((title, row) => [
          axisText(LEFT - 8, lane * i + 22 * row + 14, title || cut(name, 15)),
          svg("rect", {class: "lane", x: LEFT, y: lane * i + 22 * row, width: WIDTH - LEFT, height: 20})])),
      estimates.slice(0, plan.most_drawn).map(bar(0)), plan.measured.map(bar(1)),
      [0, 1, 2, 3, 4].map(k => axisText(LEFT + (WIDTH - LEFT) * k / 4, bottom + 10,
          time(total * k / 4), ["start", "middle", "middle", "middle", "end"][k])));
}

function stepList() {
  const ontoggle = event => {
    event.target.ontoggle = null;
    event.target.append(html("div", {class: "scroll"}, table(
        ["#step", "where", "#estimate", plan.measured.length ? "#measured" : "#", "what"],
        plan.steps.slice(0, plan.most_drawn).map((step, index) => [index,
            step.kind === "execute" ? chip(step.device) : step.kind, price(step.cost), measured(index),
            step.text]),
        index => chooser(node => node.step === index))));
  };
  return html("details", {ontoggle}, html("summary", {class: "soft"}, "List the steps"));
}

const kernelOf = new Map(plan.kernels.flatMap(kernel => kernel[1].map(id => [id, kernel])));
function kernelTable() {
  const kernels = plan.kernels.slice(0, 1000);
  return html("div", {class: "scroll"}, table(
      ["#step", "runs on", "kernel", "result", "#runs", "#measured", "#estimated"],
      kernels.map(([step, ids, name, result, runs, us, estimate]) => [step,
          chip(plan.steps[step].device), name, result, runs, time(us), ids.length ? time(estimate) : ""]),
      index => chooser(node => kernels[index][1].includes(node.id))));
}

// A column is a depth. An operation that few others lead to moves up to its first reader.
function layOut() {
  const nodes = new Map();
  let deepest = 0, floor = 0, model = 0;
  for (const [id, step, label, result, producers] of plan.operations) {
    if (plan.steps[step].source_model !== model) floor = deepest + 1;
    model = plan.steps[step].source_model;
    const from = [...new Set(producers)].map(each => nodes.get(each)).filter(Boolean);
    const column = Math.max(floor, largest(from.map(node => node.column + 1)));
    nodes.set(id, {id, step, label, result, from, column, latest: Infinity});
    deepest = Math.max(deepest, column);
  }
  const list = [...nodes.values()], columns = Array.from({length: deepest + 1}, () => []);
  for (const node of [...list].reverse()) {
    if (node.latest < Infinity && node.from.every(each => !each.from.length)) node.column = node.latest;
    for (const each of node.from) each.latest = Math.min(each.latest, node.column - 1);
  }
  for (const node of list) columns[node.column].push(node);
  for (const column of columns) {
    const near = node => node.from.find(each => each.column === node.column - 1)?.row ?? 1e9;
    column.sort((a, b) => near(a) - near(b)).forEach((node, row) => node.row = row);
  }
  return columns;
}

function describeNode(node) {
  const reason = reasonOf.get(node.id);
  const others = reason.others.map(other => `not ${other.device}: ${other.text}`);
  if (others.length && reason.ids.length > 1) others.unshift(`With ${reason.ids.length - 1} alike:`);
  const [, , name, , , us, estimate] = kernelOf.get(node.id) ?? [];
  if (name) others.unshift(`${name}: measured ${time(us)}, estimated ${time(estimate)}`);
  return [`Operation ${node.id}, ${node.label}, in step ${node.step} on ${reason.device ?? "the host"}`,
          node.result, ...others].join("\n");
}

// The graph is one long strip, wrapped into bands like a line of text.
const columns = layOut(), graphBox = html("div", {class: "scroll"});
const labels = html("input", {type: "checkbox", onchange: () => drawGraph()});
labels.checked = columns.length <= 60;
function drawGraph() {
  const [across, down, wide, high] = labels.checked ? [80, 24, 68, 18] : [12, 11, 8, 8];
  const perBand = WIDTH / across, bandOf = node => Math.floor(node.column / perBand), tops = [14];
  for (let first = 0; first < columns.length; first += perBand) {
    const rows = largest(columns.slice(first, first + perBand).map(column => column.length));
    tops.push(tops.at(-1) + rows * down + 17);
  }
  const edges = [], shapes = [];
  for (const node of columns.flat()) {
    for (const from of node.from) {
      for (const band of new Set([bandOf(from), bandOf(node)])) {
        const x1 = from.column * across + wide - band * WIDTH, x2 = node.column * across - band * WIDTH;
        const [y1, y2] = [from, node].map(end => tops[band] + high / 2 +
                                                 down * (bandOf(end) === band ? end.row : 0));
        const lift = node.column - from.column > 1 && y1 === y2 ? 17 : 0, bend = across / 3;
        edges.push(`M${x1} ${y1}C${x1 + bend} ${y1 - lift} ${x2 - bend} ${y2 - lift} ${x2} ${y2}`);
      }
    }
    const x = node.column % perBand * across, y = tops[bandOf(node)] + node.row * down;
    shapes.push(svg("rect", {x, y, width: wide, height: high, rx: 2.5, describe: () => describeNode(node),
        fill: colour(reasonOf.get(node.id).device), class: wanted?.(node) === false ? "node faded" : "node"}));
    if (labels.checked) shapes.push(svg("text", {x: x + wide / 2, y: y + 13, class: "label"}, cut(node.label, 10)));
  }
  graphBox.replaceChildren(picture(tops.at(-1) - 12, svg("path", {class: "edge", d: edges.join("")}), shapes));
}

function reasonTable() {
  const reasons = plan.reasons.slice(0, 1000);
  return html("div", {class: "scroll"}, table(["runs on", "operations", "#estimate", "why not elsewhere"],
      reasons.map(r => [chip(r.device ?? "interpreted"), r.labels, price(r.cost),
                        r.others.map(other => html("div", {}, chip(other.device), ": ", other.text))]),
      index => chooser(node => reasonOf.get(node.id) === reasons[index])));
}

function arenaMap(arena) {
  const whole = arena.banks === 1;
  const title = `Arena on ${cut(arena.name, 40)}${whole ? "" : `, bank ${arena.bank}`}`, height = 130, top = 8;
  if (!arena.bytes) return heading(title, "empty");
  const ticks = largest(plan.steps.map(step => step.end_tick)) || 1;
  const x = tick => LEFT + (WIDTH - LEFT) * Math.min(tick, ticks) / ticks;
  const y = offset => top + height * (1 - offset / arena.bytes);
  const stepAt = tick => plan.steps.findIndex(step => step.end_tick > Math.min(tick, ticks - 1));
  const blocks = arena.blocks.map(([first, end, offset, bytes, name, maker]) => svg("rect", {
    x: x(first), y: y(offset + bytes), width: Math.max(x(end) - x(first), 1), class: "block",
    height: Math.max(y(offset) - y(offset + bytes), 1), fill: colour(maker),
    describe: () => `${name}\n${size(bytes)} at offset ${offset}, steps ${stepAt(first)} to ${stepAt(end - 1)}`}));
  const over = arena.bytes > arena.bound ? size(arena.bytes - arena.bound) + " above" : "at";
  return [heading(title, `${size(arena.bytes)}${whole ? `, ${over} its lower bound` : ""}: offset against running order`),
      picture(top + height + 4, svg("rect", {class: "lane", x: LEFT, y: top, width: WIDTH - LEFT, height}),
          blocks, whole ? svg("line", {class: "bound", x1: LEFT, x2: WIDTH, y1: y(arena.bound), y2: y(arena.bound)}) : [],
          [0, 0.5, 1].map(part => axisText(LEFT - 8, y(arena.bytes * part) + 3, size(arena.bytes * part))))];
}

document.title = plan.title;
drawGraph();
fill(document.body, {}, [
  html("h1", {}, plan.title), html("p", {}, plan.summary, ". ", plan.bound), deviceTable(),
  heading("Timeline", "as estimated, with copies in grey; choose a step to find it in the graph"),
  timeline(), stepList(),
  heading("Graph", reasonOf.size > plan.operations.length ? `the first ${plan.most_drawn} operations`
                                                          : "left to right, coloured by device",
          html("label", {class: "soft"}, labels, " names")), graphBox,
  plan.kernels.length ? [heading("Measured", "the longest first; choose a row to find it in the graph"),
                         kernelTable()] : [],
  plan.arenas.map(arenaMap),
  plan.missing.length ? [heading("Missing operations", "at the device's usual speed"),
                         html("ul", {}, plan.missing.map(each => html("li", {}, each.text)))] : [],
  heading("Why", "choose a row to find its operations in the graph"), reasonTable()]);
</script>
</html>
)html";

}  // namespace stepgraph::detail::report
