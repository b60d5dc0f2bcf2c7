// Figures, written as pintop's text report writes them.
/* exported count, counted, size, percent, duration, timeSpent, amount */
"use strict";

/** @param {number} digits */
const withDigits = (digits) =>
  new Intl.NumberFormat("en-US", { maximumFractionDigits: digits, roundingMode: "halfEven", useGrouping: false });
const [WHOLE, TENTHS, GROUPED] = [withDigits(0), withDigits(1), new Intl.NumberFormat("en-US")];

/** @param {number} number */
function count(number) {
  return GROUPED.format(Math.round(number));
}

/**
 * @param {number} number
 * @param {string} noun
 */
function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

/** @param {number} bytes */
function size(bytes) {
  const step = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  const value = bytes / 1024 ** step;
  return `${(value < 100 ? TENTHS : WHOLE).format(value)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][step]}`;
}

/** @param {number} share */
function percent(share) {
  const hundredths = share * 100;
  if (hundredths > 0 && hundredths < 1) return "<1%";
  if (hundredths >= 99 && hundredths < 100) return `${(Math.floor(hundredths * 10) / 10).toFixed(1)}%`;
  return `${WHOLE.format(hundredths)}%`;
}

/** @param {number} seconds */
function duration(seconds) {
  const whole = Math.floor(seconds);
  const padded = (/** @type {number} */ number) => String(Math.floor(number)).padStart(2, "0");
  if (whole < 10) return `${Math.max(seconds, 0).toFixed(1)}s`;
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${padded(whole % 60)}s`;
  return `${Math.floor(whole / 3600)}h ${padded((whole % 3600) / 60)}m`;
}

/** @param {number} microseconds */
function timeSpent(microseconds) {
  return microseconds < 1e6 ? `${(microseconds / 1000).toFixed(1)} ms` : duration(microseconds / 1e6);
}

/**
 * @param {Limit} limit
 * @param {number} value
 */
function amount(limit, value) {
  return limit.bytes ? size(value) : count(value);
}
