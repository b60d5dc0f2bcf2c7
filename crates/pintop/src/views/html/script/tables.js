// The table of processes, and the bars of region sizes.
/* exported drawProcesses, drawSizes */
"use strict";

const [FIRST_ROWS, MORE_ROWS] = [8, 200];

/**
 * @param {Job} job
 * @param {Scope} scope
 * @param {Metric} metric What they are sorted by.
 * @param {Choose} choose
 */
function drawProcesses(job, scope, metric, choose, most = FIRST_ROWS) {
  const all = processesIn(job, scope).map((process) => ({ process, value: metric.of(process) ?? -1 }));
  all.sort((a, b) => b.value - a.value);
  const figure = (/** @type {string} */ text) => html("td", { class: "figure" }, [text]);
  const first = firstMishap(processesIn(job, scope));
  const rows = all.filter(({ process }, index) => index < most || process === first).map(({ process }) => {
    const [pinned, mrs, qps, cqs, microseconds] = process.peaks;
    const nearest = nearestTrack(process);
    const { mishap, ending } = process;
    const failure = mishap && mishap.what !== ending ? `${mishap.what}${mishap.survived ? ", survived" : ""}; ` : "";
    return html("tr", {}, [
      html("td", {}, [button({ class: "link", id: `process-${process.host.name}-${process.pid}` }, [process.name], () => choose(process.host, process))]),
      html("td", {}, [button({ class: "link" }, [process.host.name], () => choose(process.host))]),
      html("td", {}, [`${process.command} (${process.pid ?? "?"})`]),
      figure(pinned === null ? "-" : size(pinned)),
      ...[mrs, qps, cqs].map((number) => figure(number === null ? "-" : count(number) + (process.isLowerBound ? "+" : ""))),
      figure(microseconds === null ? "-" : timeSpent(microseconds)),
      html("td", {}, [nearest ? `${nearest.limit.name} ${percent(nearest.share ?? 0)}` : "-"]),
      html("td", { class: mishap && !mishap.survived ? "failed" : "" }, [failure + ending]),
    ]);
  });
  const headings = ["Process", "Node", "Command (pid)", ...METRICS.map(({ name }) => name), "What happened"].map((name, column) =>
    html("th", { class: column >= 3 && column < 8 ? "figure" : "", "aria-sort": name === metric.name ? "descending" : "none" }, [name]),
  );
  const more = button({ class: "link", id: "more" }, [`Show more of the ${count(all.length)}`], () =>
    drawProcesses(job, scope, metric, choose, most + MORE_ROWS),
  );
  const table = html("table", {}, [html("thead", {}, [html("tr", {}, headings)]), html("tbody", {}, rows)]);
  byId("ranks").replaceChildren(table, ...(all.length > most ? [more] : []));
}

/**
 * @param {Job} job
 * @param {Scope} scope
 */
function drawSizes(job, scope) {
  /** @type {Map<number, number>} */
  const counts = new Map();
  for (const process of processesIn(job, scope)) {
    for (const [power, number] of chunks(process.sizes, 2)) counts.set(power, (counts.get(power) ?? 0) + number);
  }
  const most = Math.max(...counts.values());
  const rows = [...counts]
    .sort(([a], [b]) => a - b)
    .map(([power, number]) =>
      html("tr", {}, [
        html("th", { scope: "row" }, [`up to ${size(2 ** power)}`]),
        html("td", { class: "figure" }, [count(number)]),
        html("td", {}, [html("i", { style: `width:${(number / most) * 100}%` })]),
      ]),
    );
  const caption = rows.length > 0 ? "The most regions of each size that a process held at once, summed over the processes." : "No region is on record here.";
  byId("sizes").replaceChildren(html("table", {}, rows), html("p", { class: "caption" }, [caption]));
}
