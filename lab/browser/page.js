// Makes pages, and opens them in Chromium.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const LAB_OUT = process.env.LAB_OUT ?? assert.fail("run these tests with `cargo xtask browser`");
const scratch = mkdtempSync(join(tmpdir(), "pintop-browser-"));
/** @type {import("playwright-core").Browser} */
let browser;

before(async () => {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath });
});

after(async () => {
  await browser?.close();
  rmSync(scratch, { recursive: true });
});

/** @param {string} name */
export function inScratch(name) {
  return join(scratch, name);
}

/** @param {string} name As lab/tests/guest/report.rs calls them. */
export function fromLab(name) {
  return join(LAB_OUT, "report", name);
}

/**
 * @param {number} nodes
 * @param {number} each
 */
export function generated(nodes, each) {
  const directory = join(scratch, `${nodes}x${each}`);
  execFileSync("many-records", [directory, String(nodes), String(each)]);
  return directory;
}

/**
 * The record of a command that uses no RDMA, and the same cut off after its two headers.
 * @returns {[string, string]}
 */
export function barren() {
  const [whole, cut] = [join(scratch, "whole"), join(scratch, "cut.pintop")];
  execFileSync("pintop", ["run", "--out", whole, "--", "true"], { stdio: "ignore" });
  writeFileSync(cut, readFileSync(join(whole, readdirSync(whole)[0]), "utf8").split("\n", 2).join("\n"));
  return [whole, cut];
}

/**
 * Runs a check on the page of some records, with the answer of `--json` and the text report beside it.
 * @param {string} records
 * @param {import("playwright-core").BrowserContextOptions} options
 * @param {(page: import("playwright-core").Page, json: any, text: string) => Promise<void>} check
 */
export async function open(records, options, check) {
  const file = join(scratch, "page.html");
  const report = (/** @type {string[]} */ ...flags) => {
    const { status, stdout, stderr } = spawnSync("pintop", ["report", records, ...flags], { encoding: "utf8", maxBuffer: 2 ** 28 });
    assert.ok(status === 0 || status === 1, stderr);
    return stdout;
  };
  const [text, json] = [report("-v", "--html", file), JSON.parse(report("--json"))];
  await visit(file, options, (page) => check(page, json, text));
}

/**
 * Runs a check on a page. It fails on any message in the console, dialog or request, too.
 * @param {string} file
 * @param {import("playwright-core").BrowserContextOptions} options
 * @param {(page: import("playwright-core").Page) => Promise<void>} check
 */
export async function visit(file, options, check) {
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 }, offline: true, ...options });
  const url = pathToFileURL(file).href;
  /** @type {string[]} */
  const trouble = [];
  page.setDefaultTimeout(120_000);
  page.on("console", (message) => trouble.push(message.text()));
  page.on("pageerror", (error) => trouble.push(String(error.stack)));
  page.on("dialog", (dialog) => trouble.push("a dialog") && dialog.dismiss());
  page.on("request", (request) => request.url() === url || trouble.push(`a request for ${request.url()}`));
  await page.goto(url);
  assert.deepEqual(trouble, []);
  await check(page);
  assert.doesNotMatch(await page.locator("main").innerHTML(), /NaN|undefined|Infinity/);
  assert.deepEqual(trouble, []);
  await page.close();
}

/**
 * @param {import("playwright-core").Page} page
 * @param {string} name
 */
export async function screenshot(page, name) {
  await page.evaluate(() => document.documentElement.scrollTo(0, 0));
  await page.screenshot({ path: join(LAB_OUT, `${name}.png`), fullPage: true });
}
