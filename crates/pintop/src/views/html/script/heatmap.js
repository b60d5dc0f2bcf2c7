// Nodes and ranks, shaded by one figure, with those that failed or are unlike the rest marked.
/* exported METRICS, tellingMetric, drawHeatmap */
"use strict";

/** A job with more nodes or processes gets a cell for each node, and the ranks of one. */
const [MOST_TILES, MOST_CELLS] = [48, 2048];
const ODD_ONES_NAMED = 3;

/** @type {Metric[]} */
const METRICS = [
  { name: "Pinned", of: (process) => process.peaks[0], show: size, notable: 2 ** 20 },
  { name: "MRs", of: (process) => process.peaks[1], show: (value) => counted(value, "MR"), notable: 16 },
  { name: "QPs", of: (process) => process.peaks[2], show: (value) => counted(value, "QP"), notable: 8 },
  { name: "CQs", of: (process) => process.peaks[3], show: (value) => counted(value, "CQ"), notable: 8 },
  { name: "Registering", of: (process) => process.peaks[4], show: (value) => `${timeSpent(value)} of registering`, notable: 1e6 },
  {
    name: "Nearest limit",
    of: (process) => nearestTrack(process)?.share ?? null,
    show: (share) => `${percent(share)} of a limit`,
    notable: 0.1,
  },
];

/**
 * A node counts as its highest process.
 * @param {Host} host
 * @param {Metric} metric
 */
function nodeValue(host, metric) {
  const known = host.processes.map(metric.of).filter((value) => value !== null);
  return known.length > 0 ? known.reduce((a, b) => Math.max(a, b)) : null;
}

/**
 * The nodes that are half again above the median or a third below it, and far outside the usual scatter;
 * the oddest first.
 * @param {Job} job
 * @param {Metric} metric
 */
function oddNodes(job, metric) {
  const nodes = job.hosts.flatMap((host) => {
    const value = nodeValue(host, metric);
    return value === null ? [] : [{ host, value }];
  });
  const typical = median(nodes.map((node) => node.value));
  const least = Math.max(metric.notable, 6 * median(nodes.map((node) => Math.abs(node.value - typical))));
  const rated = nodes.map((node) => ({ ...node, ratio: Math.max(node.value / typical, typical / node.value) }));
  const odd = rated.filter((node) => nodes.length >= 3 && node.ratio >= 1.5 && Math.abs(node.value - typical) >= least);
  return { typical, odd: odd.sort((a, b) => b.ratio - a.ratio || b.value - a.value) };
}

/**
 * The first figure that singles out the node that failed first, or else any node.
 * @param {Job} job
 */
function tellingMetric(job) {
  const failed = firstMishap(job.processes)?.host;
  const each = METRICS.map((metric) => ({ metric, odd: oddNodes(job, metric).odd }));
  const telling = each.find(({ odd }) => odd.some((node) => node.host === failed)) ?? each.find(({ odd }) => odd.length > 0);
  return telling?.metric ?? METRICS[0];
}

/**
 * @param {Job} job
 * @param {Scope} scope
 * @param {Metric} metric
 * @param {Choose} choose
 */
function drawHeatmap(job, scope, metric, choose) {
  const { typical, odd } = oddNodes(job, metric);
  const isOdd = new Set(odd.map((node) => node.host));
  const most = job.processes.reduce((most, process) => Math.max(most, metric.of(process) ?? 0), 0);
  const shown = (/** @type {number | null} */ value) => (value === null ? "unknown" : metric.show(value));

  /** @type {(name: string, value: number | null, first: Process | undefined, kind: string, chosen: boolean, action: () => void) => HTMLElement} */
  const cell = (name, value, first, kind, chosen, action) => {
    const shade = value === null ? "unknown" : `shade${Math.round((value / (most || 1)) * 8)}`;
    const mark = first?.mishap ? (first.mishap.survived ? "!" : "✕") : "";
    const title = `${name}: ${shown(value)}${first?.mishap ? `; ${first.mishap.what}` : ""}`;
    // The search box and the table are the keyboard's way here, since there may be thousands of cells.
    return button({ class: `cell ${shade} ${kind}`, title, "aria-label": title, "aria-pressed": chosen, tabindex: -1 }, [mark], action);
  };
  const toggleNode = (/** @type {Host} */ host) => () => choose(host === scope.host && !scope.process ? null : host);
  const nodeCell = (/** @type {Host} */ host) =>
    cell(host.name, nodeValue(host, metric), firstMishap(host.processes), isOdd.has(host) ? "odd" : "", host === scope.host, toggleNode(host));
  const tile = (/** @type {Host} */ host) => {
    const cells = host.processes.map((process) => {
      const isChosen = process === scope.process;
      const made = cell(process.name, metric.of(process), process, "", isChosen, () => choose(host, isChosen ? null : process));
      if (job.processes.length <= 16) made.append(html("b", {}, [process.name]), html("span", {}, [shown(metric.of(process))]));
      return made;
    });
    const name = button({ class: "host", id: `host-${host.name}`, title: host.name, "aria-pressed": host === scope.host }, [host.name], toggleNode(host));
    const columns = Math.min(cells.length, cells.length > 64 ? 16 : 8);
    return html("div", { class: isOdd.has(host) ? "tile odd" : "tile" }, [name, html("div", { class: "cells", style: `--columns:${columns}` }, cells)]);
  };

  const map = byId("heatmap");
  const isLarge = job.hosts.length > MOST_TILES || job.processes.length > MOST_CELLS;
  map.className = job.processes.length <= 16 ? "few" : job.hosts.length > 1024 ? "vast" : "";
  if (isLarge) {
    const opened = scope.host ?? firstMishap(job.processes)?.host ?? odd.at(0)?.host ?? job.hosts[0];
    map.replaceChildren(html("div", { class: "nodes" }, job.hosts.map(nodeCell)), tile(opened));
  } else {
    map.replaceChildren(...job.hosts.map(tile));
  }

  const named = odd.slice(0, ODD_ONES_NAMED).flatMap(({ host, value }, index) => [
    index > 0 ? ", " : "Unlike the rest: ",
    button({ class: "link" }, [host.name], () => choose(host)),
    ` with ${metric.show(value)}`,
  ]);
  const more = odd.length > ODD_ONES_NAMED ? `, and ${count(odd.length - ODD_ONES_NAMED)} more` : "";
  const alike = job.hosts.length >= 3 && typical !== undefined ? ["No node stands out by this figure."] : [];
  byId("odd").replaceChildren(...(odd.length > 0 ? [...named, `${more}. The median node has ${metric.show(typical)}.`] : alike));
  byId("legend").replaceChildren(
    "0 ",
    html("span", { class: "ramp" }, Array.from({ length: 9 }, (_, shade) => html("i", { class: `shade${shade}` }))),
    ` ${metric.show(most)}, at a process's peak${job.hosts.length > 1 ? "; a node counts as its highest process" : ""}. `,
    "✕ failed or died, ! survived a failed call. Choose a node or rank to narrow the page.",
  );
}
