// The list of limits, each with the nearest that anybody in the scope came to it.
/* exported drawLimits */
"use strict";

/**
 * `880 of 900`, `56 MiB, unlimited`
 * @param {Track} track
 */
function reading({ limit, peak, capacity }) {
  const used = limit.hedges[0] + amount(limit, peak);
  if (capacity === null) return `${used}, limit unknown`;
  return capacity === Infinity ? `${used}, unlimited` : `${used} of ${limit.hedges[1]}${amount(limit, capacity)}`;
}

/**
 * @param {Job} job
 * @param {Scope} scope
 * @param {string | null} wanted The limit to chart, if the scope has it.
 * @param {(cause: string) => void} choose
 */
function drawLimits(job, scope, wanted, choose) {
  /** @type {Map<string, Track[]>} */
  const byCause = new Map();
  for (const track of tracksIn(job, scope).sort(nearestFirst)) {
    if (!byCause.has(track.limit.cause)) byCause.set(track.limit.cause, []);
    byCause.get(track.limit.cause)?.push(track);
  }
  const shown = byCause.get(wanted ?? "") ?? [...byCause.values()].at(0);
  const rows = [...byCause].map(([cause, tracks]) => {
    const { share } = tracks[0];
    const attributes = { id: `limit-${cause}`, class: (share ?? 0) >= 0.9 ? "near" : "", "aria-pressed": tracks === shown };
    const parts = [
      html("b", {}, [tracks[0].limit.name]),
      html("small", {}, [reading(tracks[0])]),
      html("span", { class: "share" }, [share === null ? "" : percent(share)]),
      share === null ? "" : html("span", { class: "meter" }, [html("i", { style: `width:${Math.min(share, 1) * 100}%` })]),
    ];
    return button(attributes, parts, () => choose(cause));
  });
  byId("limit-list").replaceChildren(...rows);
  if (shown) drawTimeline(job, scope, shown);
  else byId("timeline").replaceChildren(html("p", { class: "caption" }, ["No use of any limit is on record."]));
}
