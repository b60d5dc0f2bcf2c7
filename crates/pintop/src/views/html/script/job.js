// Reads the page's data, and answers what lies within a scope.
/* exported readJob, processesIn, tracksIn, nearestTrack, nearestFirst, firstMishap, chunks, median */
"use strict";

/**
 * @param {string} text
 * @returns {Job}
 */
function readJob(text) {
  const [first, ...lines] = text.split("\n");
  const tables = /** @type {Tables} */ (JSON.parse(first));
  const hosts = lines.map((line) => readHost(tables, JSON.parse(line)));
  const byNumber = new Intl.Collator("en", { numeric: true });
  hosts.sort((a, b) => byNumber.compare(a.name, b.name));
  return { tables, seconds: tables.tick * 1000, hosts, processes: hosts.flatMap((host) => host.processes) };
}

/**
 * @param {Tables} tables
 * @param {NodeLine} line
 */
function readHost(tables, [name, shared, processes]) {
  /** @type {Host} */
  const host = { name, shared: [], processes: [] };
  host.shared = shared.map((track) => readTrack(tables, track, host, null));
  host.processes = processes.map(([rank, pid, command, ending, peaks, isLowerBound, own, holdings, sizes, mishap]) => {
    /** @type {Process} */
    const process = {
      name: rank === null ? `pid ${pid ?? "unknown"}` : `rank ${rank}`,
      host,
      rank,
      pid,
      command: tables.names[command],
      ending: tables.names[ending],
      peaks,
      isLowerBound: isLowerBound > 0,
      own: [],
      holdings,
      sizes,
      mishap: mishap ? { seconds: mishap[0] / 1e6, what: tables.names[mishap[1]], survived: mishap[2] } : null,
    };
    process.own = own.map((track) => readTrack(tables, track, host, process));
    return process;
  });
  return host;
}

/**
 * @param {Tables} tables
 * @param {TrackLine} line
 * @param {Host} host
 * @param {Process | null} process
 * @returns {Track}
 */
function readTrack(tables, [limit, peak, capacity, points, isThinned, ticksLeft = null, warned = null], host, process) {
  const step = isThinned ? peak / tables.steps : 1;
  return {
    limit: tables.limits[limit],
    host,
    process,
    peak,
    capacity: capacity === -1 ? Infinity : capacity,
    share: capacity === null || capacity === -1 ? null : capacity === 0 ? 1 : peak / capacity,
    isThinned: isThinned > 0,
    points: () => chunks(points, 2).map(([tick, used]) => [tick * tables.tick, used * step]),
    secondsLeft: ticksLeft === null ? null : ticksLeft * tables.tick,
    warned: warned === null ? null : warned * tables.tick,
  };
}

/**
 * @param {number[]} flat
 * @param {number} length
 */
function chunks(flat, length) {
  return Array.from({ length: flat.length / length }, (_, index) => flat.slice(index * length, (index + 1) * length));
}

/** @param {number[]} values */
function median(values) {
  return Float64Array.from(values).sort()[(values.length - 1) >> 1];
}

/**
 * @param {Job} job
 * @param {Scope} scope
 */
function processesIn(job, scope) {
  return scope.process ? [scope.process] : (scope.host ?? job).processes;
}

/**
 * @param {Job} job
 * @param {Scope} scope
 */
function tracksIn(job, scope) {
  const shared = (scope.host ? [scope.host] : job.hosts).flatMap((host) => host.shared);
  return shared.concat(processesIn(job, scope).flatMap((process) => process.own));
}

/**
 * @param {Track} a
 * @param {Track} b
 */
function nearestFirst(a, b) {
  return (b.share ?? -1) - (a.share ?? -1) || b.peak - a.peak;
}

/**
 * @param {Process} process
 * @returns {Track | undefined}
 */
function nearestTrack(process) {
  return [...process.own, ...process.host.shared].filter((track) => track.share !== null).sort(nearestFirst)[0];
}

/**
 * The process to which something happened first; a failure that was survived counts only if all were.
 * @param {Process[]} processes
 * @returns {Process | undefined}
 */
function firstMishap(processes) {
  const all = processes.flatMap((process) => (process.mishap ? [{ process, ...process.mishap }] : []));
  return all.sort((a, b) => Number(a.survived) - Number(b.survived) || a.seconds - b.seconds)[0]?.process;
}
