// Call sites as a flame graph, callers on top.
/* exported weightsIn, drawFlame */
"use strict";

/** Narrower frames, as a share of the graph, are left out until the reader zooms. */
const THINNEST = 0.002;

/** @type {Weight[]} */
const WEIGHTS = [
  { name: "Bytes", object: "mr", noun: "region", of: (call) => call.bytes },
  { name: "MRs", object: "mr", noun: "region", of: (call) => call.count },
  { name: "Time", object: "mr", noun: "region", of: (call) => call.microseconds },
  { name: "QPs", object: "qp", noun: "QP", of: (call) => call.count },
  { name: "CQs", object: "cq", noun: "CQ", of: (call) => call.count },
];

/**
 * Those for which the job has anything to show, and the first in any case.
 * @param {Job} job
 */
function weightsIn({ tables }) {
  const objects = new Set(chunks(tables.holdings, 4).map(([stack]) => tables.stacks[stack][0]));
  return WEIGHTS.filter((weight, index) => index === 0 || objects.has(weight.object));
}

/** @type {(name: string, isOwn: boolean, caller: Call | null) => Call} */
const newCall = (name, isOwn, caller) => ({ name, isOwn, caller, callees: new Map(), count: 0, bytes: 0, microseconds: 0 });

/**
 * The application's frames, and below them one for each library: the first that has a name, if any has.
 * @param {Tables["frames"]} frames
 */
function abridge(frames) {
  const called = frames.slice(Math.max(frames.findIndex(([name, , isOwn]) => isOwn && !name.startsWith("_start ")), 0));
  const named = called.filter(([name, module]) => !name.startsWith(`${module}+`));
  const standsFor = (/** @type {string} */ module) => [...named, ...called].find((frame) => !frame[2] && frame[1] === module);
  return called.filter((frame, index) => frame[2] || index === called.indexOf(standsFor(frame[1]) ?? frame));
}

/**
 * @param {Job} job
 * @param {Scope} scope
 * @param {Weight} weight
 * @param {boolean} everyFrame
 */
function callTree(job, scope, weight, everyFrame) {
  const { tables } = job;
  const root = newCall(scope.process?.name ?? scope.host?.name ?? "whole job", false, null);
  const holdings = scope.host ? processesIn(job, scope).flatMap((process) => process.holdings) : tables.holdings;
  for (const [stack, count, bytes, microseconds] of chunks(holdings, 4)) {
    const [object, places] = tables.stacks[stack];
    if (object !== weight.object) continue;
    const frames = places.map((place) => tables.frames[place]);
    if (frames.length === 0) frames.push(["(no call stack was kept)", "", false]);
    const path = [root];
    for (const [name, , isOwn] of everyFrame ? frames : abridge(frames)) {
      const caller = path[path.length - 1];
      const call = caller.callees.get(name) ?? newCall(name, isOwn, caller);
      caller.callees.set(name, call);
      path.push(call);
    }
    for (const call of path) {
      call.count += count;
      call.bytes += bytes;
      call.microseconds += microseconds;
    }
  }
  return root;
}

/**
 * @param {Job} job
 * @param {Scope} scope
 * @param {Weight} weight
 * @param {boolean} everyFrame
 */
function drawFlame(job, scope, weight, everyFrame) {
  const root = callTree(job, scope, weight, everyFrame);
  const readout = html("p", { class: "readout" });
  const held = (/** @type {Call} */ call) =>
    weight.name === "Time"
      ? `${timeSpent(call.microseconds)} of registering`
      : `${weight.object === "mr" ? `${size(call.bytes)} in ` : ""}${counted(call.count, weight.noun)}`;

  /** @type {(call: Call) => HTMLElement} */
  const frame = (call) => {
    const title = `${call.name}: ${held(call)} (${percent(weight.of(call) / weight.of(root))})`;
    const parts = [html("span", {}, [call.name]), html("small", {}, [held(call)])];
    const element = button({ class: call.isOwn ? "own" : "library", title }, parts, () => zoom(call).focus());
    for (const event of ["pointerenter", "focus"]) element.addEventListener(event, () => readout.replaceChildren(title));
    return element;
  };
  /** @type {(call: Call, zoomed: Call) => HTMLElement} */
  const below = (call, zoomed) => {
    const callees = [...call.callees.values()].filter((callee) => weight.of(callee) > weight.of(zoomed) * THINNEST);
    const columns = callees
      .sort((a, b) => weight.of(b) - weight.of(a))
      .map((callee) => html("div", { style: `width:${(weight.of(callee) / weight.of(call)) * 100}%` }, [frame(callee), below(callee, zoomed)]));
    return html("div", { class: "callees" }, columns);
  };
  /** @type {(call: Call) => HTMLElement} */
  const zoom = (call) => {
    const rows = [frame(call)];
    for (let caller = call.caller; caller; caller = caller.caller) rows.unshift(html("div", { class: "caller" }, [frame(caller)]));
    byId("flame").replaceChildren(...rows, below(call, call), readout);
    return rows[rows.length - 1];
  };

  if (weight.of(root) > 0) zoom(root);
  else byId("flame").replaceChildren(html("p", { class: "caption" }, [`No call site of a ${weight.noun} is on record here.`]));
}
