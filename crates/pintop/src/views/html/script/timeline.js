// One limit's use over time, with the limit, the first warning, the first failure and the forecast marked.
/* exported drawTimeline */
"use strict";

const MARGIN = { left: 64, right: 14, top: 40, bottom: 26 };
const WIDEST_LETTER = 7.5;
/** More lines than this behind the nearest would show nothing new. */
const MOST_LINES = 48;

/** @typedef {{x(seconds: number): number, y(used: number): number, end: number, top: number}} Scales */

/** @param {Track} track */
function owner({ process, host, limit }) {
  const part = process?.name ?? limit.device;
  return part ? `${part} on ${host.name}` : host.name;
}

/**
 * Multiples of a round step up to `most`, and no more than `room` of them.
 * @param {number} most
 * @param {number} room
 * @param {number[]} steps
 */
function ticks(most, room, steps) {
  const step = steps.find((step) => most / step <= room) ?? most;
  return Array.from({ length: Math.floor(most / step + 1e-9) + 1 }, (_, index) => index * step);
}

const COUNT_STEPS = Array.from({ length: 57 }, (_, index) => [1, 2, 5][index % 3] * 10 ** Math.floor(index / 3));
const BYTE_STEPS = Array.from({ length: 64 }, (_, index) => 2 ** index);
const TIME_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800].concat(
  [1, 2, 3, 6, 12, 24, 48, 96, 240].map((hours) => hours * 3600),
);

/**
 * Where a forecast starts, which is the last time that use was highest, and when it meets the limit.
 * @param {Track} track
 */
function forecastOf(track) {
  const points = track.points();
  // Use that has all but arrived needs no forecast.
  if (track.secondsLeft === null || !track.capacity || points.length === 0 || (track.share ?? 1) >= 0.99) return null;
  const from = points.reduce((highest, point) => (point[1] >= highest[1] ? point : highest));
  return { from, at: from[0] + track.secondsLeft, capacity: track.capacity };
}

/**
 * @param {Job} job
 * @param {Scope} scope
 * @param {Track[]} tracks Of one limit, the nearest first.
 */
function drawTimeline(job, scope, tracks) {
  const [nearest, ...others] = tracks;
  const { limit } = nearest;
  const figure = byId("timeline");
  const width = Math.max(figure.clientWidth, 280);
  const height = width < 500 ? 240 : 280;
  const behind = others.filter((_, index) => index % Math.ceil(others.length / MOST_LINES) === 0);
  const forecast = forecastOf(nearest);
  const highest = Math.max(nearest.peak, ...behind.map((track) => track.peak));
  // A limit that is twenty times the use would flatten the line.
  const capacity = (nearest.share ?? 0) >= 0.05 ? nearest.capacity : null;
  const top = capacity === null ? highest * 1.5 : Math.max(capacity, highest);
  const end = Math.max(job.seconds, Math.min((forecast?.at ?? 0) * 1.02, job.seconds * 4));
  /** @type {Scales} */
  const scales = {
    x: (seconds) => MARGIN.left + (seconds / end) * (width - MARGIN.left - MARGIN.right),
    y: (used) => height - MARGIN.bottom - (used / top) * (height - MARGIN.top - MARGIN.bottom),
    end,
    top,
  };

  const title = limit.name === limit.resource ? limit.name : `${limit.name}: ${limit.resource}`;
  const chart = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${title}, ${reading(nearest)}` }, [
    ...axes(scales, limit, width),
    ...behind.map((track) => line(scales, track.points(), "other")),
    line(scales, nearest.points(), "nearest"),
    ...limitMark(scales, nearest, capacity),
    ...(forecast ? forecastMark(scales, forecast) : []),
    ...warningMark(scales, tracks),
    ...mishapMark(scales, firstMishap(processesIn(job, scope))),
  ]);
  const readout = html("span", { class: "readout" });
  followPointer(chart, scales, nearest, readout);
  const key = [html("i", { class: "stroke nearest" }), ` ${owner(nearest)}`];
  if (!nearest.process) key.push(", shared by its processes");
  if (others.length > 0) {
    const noun = nearest.process ? "other process" : limit.device ? "other device" : "other node";
    const some = behind.length < others.length ? `${behind.length} of ` : "";
    const typical = amount(limit, median(tracks.map((track) => track.peak)));
    key.push(html("i", { class: "stroke other" }), ` ${some}${counted(others.length, noun)}; the median peak is ${typical}`);
  }
  if (nearest.isThinned) key.push(`. To keep this page small, ${nearest.points().length ? "the line is simplified" : "only the peak is kept"}.`);
  figure.replaceChildren(
    html("div", { class: "heading" }, [html("h3", {}, [title]), readout]),
    chart,
    html("figcaption", { class: "caption" }, key),
  );
}

/** @type {(x1: number, y1: number, x2: number, y2: number, kind: string) => SVGElement} */
const rule = (x1, y1, x2, y2, kind) => svg("line", { x1, y1, x2, y2, class: kind });

/** @type {(x: number, y: number, anchor: string, kind: string, text: string) => SVGElement} */
const label = (x, y, anchor, kind, text) => svg("text", { x, y, "text-anchor": anchor, class: kind }, [text]);

/**
 * @param {Scales} scales
 * @param {[number, number][]} points
 * @param {string} kind
 */
function line({ x, y }, points, kind) {
  // Its first point twice, so that a lone one shows as a dot.
  const places = [...points.slice(0, 1), ...points].map(([seconds, used]) => `${x(seconds).toFixed(1)},${y(used).toFixed(1)}`);
  return svg("polyline", { points: places.join(" "), class: kind });
}

/**
 * @param {Scales} scales
 * @param {Limit} limit
 * @param {number} width
 */
function axes({ x, y, end, top }, limit, width) {
  const levels = ticks(top, 5, limit.bytes ? BYTE_STEPS : COUNT_STEPS).flatMap((used) => [
    rule(x(0), y(used), x(end), y(used), "grid"),
    label(x(0) - 8, y(used) + 4, "end", "axis", used ? amount(limit, used) : "0"),
  ]);
  const times = ticks(end, width / 90, TIME_STEPS).flatMap((seconds) => [
    rule(x(seconds), y(0), x(seconds), y(0) + 4, "grid"),
    label(x(seconds), y(0) + 18, "middle", "axis", duration(seconds).replace(/ 00[sm]$|\.0(?=s)/, "")),
  ]);
  return [...levels, ...times];
}

/**
 * @param {Scales} scales
 * @param {Track} track
 * @param {number | null} capacity If it is on the chart.
 */
function limitMark({ x, y, end, top }, track, capacity) {
  const stated = track.capacity === null ? "unknown" : track.limit.hedges[1] + amount(track.limit, track.capacity);
  if (capacity === null) {
    const text = track.capacity === Infinity ? "unlimited" : `limit ${stated}${track.capacity ? ", far above this chart" : ""}`;
    return [label(x(0) + 4, y(top) - 7, "start", "limit", text)];
  }
  return [rule(x(0), y(capacity), x(end), y(capacity), "limit"), label(x(0) + 4, y(capacity) - 7, "start", "limit", `limit ${stated}`)];
}

/**
 * @param {Scales} scales
 * @param {NonNullable<ReturnType<typeof forecastOf>>} forecast
 */
function forecastMark({ x, y, end }, { from, at, capacity }) {
  const until = Math.min(at, end);
  const reached = at > end ? from[1] + ((capacity - from[1]) * (end - from[0])) / (at - from[0]) : capacity;
  return [
    rule(x(from[0]), y(from[1]), x(until), y(reached), "forecast"),
    ...(at > end ? [] : [svg("circle", { cx: x(at), cy: y(capacity), r: 4, class: "forecast" })]),
    label(x(end), y(capacity) - 8, "end", "forecast", `forecast: full at about ${duration(at)}`),
  ];
}

/**
 * The first early warning, at the foot of the chart, where a rising line leaves room.
 * @param {Scales} scales
 * @param {Track[]} tracks
 */
function warningMark({ x, y, end }, tracks) {
  const seconds = tracks.reduce((first, track) => Math.min(first, track.warned ?? Infinity), Infinity);
  if (seconds > end) return [];
  const [at, isLate] = [x(seconds), seconds > end / 2];
  const text = `warned at ${duration(seconds)}`;
  return [rule(at, y(0), at, y(0) - 16, "warned"), label(at + (isLate ? -5 : 5), y(0) - 5, isLate ? "end" : "start", "warned", text)];
}

/**
 * @param {Scales} scales
 * @param {Process | undefined} process
 */
function mishapMark({ x, y, end, top }, process) {
  if (!process?.mishap) return [];
  const { seconds, what, survived } = process.mishap;
  const text = `${survived ? "!" : "✕"} ${process.name}: ${what} at ${duration(seconds)}${survived ? ", survived" : ""}`;
  // Over its line, unless it would then run off an edge.
  const half = (text.length * WIDEST_LETTER) / 2;
  const [at, right] = [x(seconds), x(end) + MARGIN.right];
  const [place, anchor] = at + half > right ? [right, "end"] : at < half ? [0, "start"] : [at, "middle"];
  return [rule(at, y(0), at, y(top) - 22, "mishap"), label(place, y(top) - 27, anchor, "mishap", text)];
}

/**
 * Marks the sample nearest to the pointer, and says what it is.
 * @param {SVGElement} chart
 * @param {Scales} scales
 * @param {Track} track
 * @param {HTMLElement} readout
 */
function followPointer(chart, { x, y }, track, readout) {
  const [points, mark] = [track.points(), svg("g")];
  if (points.length === 0) return;
  chart.append(mark);
  chart.addEventListener("pointermove", (event) => {
    const away = (/** @type {number[]} */ point) => Math.abs(x(point[0]) - event.offsetX);
    const [seconds, used] = points.reduce((best, point) => (away(point) < away(best) ? point : best));
    mark.replaceChildren(svg("circle", { cx: x(seconds), cy: y(used), r: 4, class: "pointer" }));
    readout.textContent = `${track.isThinned ? "about " : track.limit.hedges[0]}${amount(track.limit, used)} at ${duration(seconds)}`;
  });
  chart.addEventListener("pointerleave", () => [mark, readout].forEach((part) => part.replaceChildren()));
}
