// What the reader has chosen, and drawing the page again when that changes.
"use strict";

/** @param {Job} job */
function show(job) {
  const weights = weightsIn(job);
  const everyFrame = /** @type {HTMLInputElement} */ (byId("every-frame"));
  const find = /** @type {HTMLInputElement} */ (byId("find"));
  /** @type {Scope} */
  let scope = { host: null, process: null };
  let { cause } = job.tables;
  let metric = tellingMetric(job);
  const byCause = { "max-qp": "QPs", "max-cq": "CQs", "max-mr": "MRs", "rdma-cgroup": "MRs", "max-map-count": "MRs", "re-registration": "Time" };
  let weight = weights.find(({ name }) => name === new Map(Object.entries(byCause)).get(cause ?? "")) ?? weights[0];

  /** @type {Choose} */
  function choose(host, process = null) {
    scope = { host, process };
    redraw(crumbs, limits, ranks, flame, () => drawSizes(job, scope));
  }

  function crumbs() {
    const steps = [button({ id: "whole-job" }, ["Whole job"], () => choose(null))];
    const { host, process } = scope;
    if (host) steps.push(button({ id: "whole-node" }, [host.name], () => choose(host)));
    if (process) steps.push(button({}, [process.name], () => choose(host, process)));
    steps[steps.length - 1].setAttribute("aria-current", "true");
    byId("scope").replaceChildren(...steps);
    byId("not-found").replaceChildren();
  }

  function limits() {
    drawLimits(job, scope, cause, (chosen) => {
      cause = chosen;
      redraw(limits);
    });
  }

  function ranks() {
    drawSwitch("metric", METRICS, metric, (chosen) => {
      metric = chosen;
      redraw(ranks);
    });
    drawHeatmap(job, scope, metric, choose);
    drawProcesses(job, scope, metric, choose);
  }

  function flame() {
    drawSwitch("weight", weights, weight, (chosen) => {
      weight = chosen;
      redraw(flame);
    });
    drawFlame(job, scope, weight, everyFrame.checked);
  }

  everyFrame.addEventListener("change", flame);
  find.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    const found = search(job, find.value.trim());
    if (found) choose(found.host, found.process);
    else byId("not-found").replaceChildren("This job has no such node or rank.");
  });
  window.addEventListener("resize", limits);
  byId("charts").hidden = false;
  choose(null);
}

/**
 * Keeps the keyboard's place, though the element that had it is made anew.
 * @param {(() => void)[]} parts
 */
function redraw(...parts) {
  const focused = document.activeElement?.id;
  parts.forEach((draw) => draw());
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/**
 * A node by its name, a process as `3`, `rank 3` or `pid 4242`, or the first node whose name has the text.
 * @param {Job} job
 * @param {string} text
 * @returns {Scope | undefined}
 */
function search(job, text) {
  if (!text) return { host: null, process: null };
  const named = job.hosts.find(({ name }) => name === text);
  const process = job.processes.find(({ name, pid }) => [text, `rank ${text}`].includes(name) || text === `pid ${pid}`);
  if (process && !named) return { host: process.host, process };
  const host = named ?? job.hosts.find(({ name }) => name.includes(text));
  return host && { host, process: null };
}

show(readJob(byId("data").textContent));
