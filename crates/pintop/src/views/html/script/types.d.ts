// What `data.rs` writes.

/** The first line. The other lines refer to its lists by place. */
interface Tables {
  /** Seconds; the run is 1,000 ticks long. */
  tick: number;
  /** A thinned series counts in this many parts of its peak. */
  steps: number;
  /** Of the best finding. */
  cause: string | null;
  names: string[];
  limits: Limit[];
  frames: [name: string, module: string, isOwn: boolean][];
  /** Outermost frame first. */
  stacks: [object: string, frames: number[]][];
  /** The whole job's. */
  holdings: Holdings;
}

interface Limit {
  cause: string;
  device: string | null;
  name: string;
  resource: string;
  bytes: boolean;
  hedges: [use: string, capacity: string];
}

/** A stack, a count, bytes and microseconds of registering, over and over. */
type Holdings = number[];

type NodeLine = [host: string, shared: TrackLine[], processes: ProcessLine[]];

type ProcessLine = [
  rank: number | null,
  pid: number | null,
  command: number,
  ending: number,
  peaks: [pinned: number | null, mrs: number | null, qps: number | null, cqs: number | null, microseconds: number | null],
  isLowerBound: number,
  own: TrackLine[],
  holdings: Holdings,
  /** A size's base-2 logarithm and a count, over and over. */
  sizes: number[],
  mishap?: [microseconds: number, what: number, survived: boolean],
];

type TrackLine = [
  limit: number,
  peak: number,
  /** -1 if unlimited, null if unknown. */
  capacity: number | null,
  /** A tick and the use then, over and over. */
  points: number[],
  isThinned: number,
  /** By its forecast. */
  ticksLeft?: number | null,
  /** The tick of its first forecast. */
  warned?: number | null,
];

// What `job.js` makes of it.

interface Job {
  tables: Tables;
  seconds: number;
  hosts: Host[];
  processes: Process[];
}

interface Host {
  name: string;
  shared: Track[];
  processes: Process[];
}

interface Process {
  /** `rank 3` or `pid 4242` */
  name: string;
  host: Host;
  rank: number | null;
  pid: number | null;
  command: string;
  ending: string;
  peaks: (number | null)[];
  isLowerBound: boolean;
  own: Track[];
  holdings: Holdings;
  sizes: number[];
  mishap: { seconds: number; what: string; survived: boolean } | null;
}

/** The use of one limit over time, by a process or, with none, by a node. */
interface Track {
  limit: Limit;
  host: Host;
  process: Process | null;
  peak: number;
  /** Infinite if unlimited, null if unknown. */
  capacity: number | null;
  share: number | null;
  isThinned: boolean;
  points(): [seconds: number, used: number][];
  /** By its forecast, if it has one. */
  secondsLeft: number | null;
  /** When it first had a forecast. */
  warned: number | null;
}

/** What the reader has narrowed the page to: nothing, a node, or a process and its node. */
interface Scope {
  host: Host | null;
  process: Process | null;
}

type Choose = (host: Host | null, process?: Process | null) => void;

/** What the heat map is coloured by. */
interface Metric {
  name: string;
  of(process: Process): number | null;
  show(value: number): string;
  /** A smaller difference makes no node odd. */
  notable: number;
}

/** A frame of the flame graph. */
interface Call {
  name: string;
  isOwn: boolean;
  caller: Call | null;
  callees: Map<string, Call>;
  count: number;
  bytes: number;
  /** Spent registering and deregistering. */
  microseconds: number;
}

/** What the flame graph's widths stand for. */
interface Weight {
  name: string;
  object: string;
  noun: string;
  of(call: Call): number;
}
