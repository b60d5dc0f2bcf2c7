// The page of `pintop report --html`, used as a reader would use it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { barren, fromLab, generated, open, screenshot } from "./page.js";

/** @typedef {import("playwright-core").Page} Page */

/** @type {(values: number[]) => number} */
const sum = (values) => values.reduce((a, b) => a + b, 0);

/**
 * The first figure in a text: `1,024` or `56.1 MiB`.
 * @param {string} text
 */
function figure(text) {
  const [, digits, unit] = /([\d,.]+)(?: (\w)iB)?/.exec(text) ?? assert.fail(`no figure in ${text}`);
  return Number(digits.replaceAll(",", "")) * 1024 ** " KMGT".indexOf(unit ?? " ");
}

/** @type {(text: string, bytes: number) => void} */
const assertSize = (text, bytes) => assert.ok(Math.abs(figure(text) - bytes) <= bytes * 0.05, `${text} for ${bytes}`);

/** @type {(page: Page, rows: string) => Promise<string[][]>} */
const cells = (page, rows) => page.locator(rows).evaluateAll((all) => all.map((row) => [...row.children].map((cell) => cell.textContent)));

/** @type {(page: Page) => Promise<number>} */
const regionsInFlame = async (page) => figure((await page.locator("#flame button").first().getAttribute("title")).split(" in ")[1]);

/** @type {(cause: string) => string} */
const nameOf = (cause) => (cause === "host-oom" ? "memory" : cause);

/** @type {(json: any) => any[]} */
const regionSites = (json) => json.sites.filter((site) => site.object === "mr");

/** @type {(page: Page) => Promise<void>} */
async function assertFits(page) {
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= document.documentElement.clientWidth));
}

/**
 * The line is at the limit when the failure comes. Returns its points.
 * @param {Page} page
 */
async function assertMeets(page) {
  const [x, y] = [await page.getAttribute("line.mishap", "x1"), await page.getAttribute("line.limit", "y1")].map(Number);
  const points = (await page.getAttribute("polyline.nearest", "points")).split(" ").map((point) => point.split(",").map(Number));
  assert.ok(points.some((point) => Math.abs(point[0] - x) < 2 && Math.abs(point[1] - y) < 4), `${points} at ${[x, y]}`);
  return points;
}

test("a failed job's page says what --json says", () =>
  open(fromLab("failed"), {}, async (page, json, text) => {
    await screenshot(page, "failed-light");
    const [best] = json.findings;
    assert.equal(await page.locator(".summary").first().innerText(), best.summary);
    const remedies = await page.locator(".finding").first().locator(".remedies .action").allInnerTexts();
    assert.deepEqual(remedies, best.remedies.map((remedy) => remedy.action.replaceAll("`", "")));
    assert.doesNotMatch(await page.locator("main").innerText(), /`/);
    const software = await page.locator("#software").innerText();
    for (const part of [/Open MPI 4\.1\.\d+; UCX 1\.\d+/, /rxe, Ethernet/, /Linux 6\./, /UCX_TLS=rc,self/]) assert.match(software, part);

    const rows = await cells(page, "#ranks tbody tr");
    assert.equal(rows.length, json.processes.length);
    for (const process of json.processes) {
      const [, host, , pinned, mrs, qps, cqs, , nearest] = rows.find((row) => row[0] === `rank ${process.rank}`);
      assertSize(pinned, process.peak_pinned_bytes);
      assert.deepEqual([host, ...[mrs, qps, cqs].map(figure)], [process.host, process.peak_mr_count, process.peak_qp_count, process.peak_cq_count]);
      assert.ok(nearest.startsWith(nameOf(process.nearest_limit)));
    }
    const used = json.limits.filter((limit) => limit.used.value > 0);
    const limits = await cells(page, "#limit-list button");
    assert.deepEqual(limits.map(([cause]) => cause).sort(), used.map((limit) => nameOf(limit.cause)).sort());
    for (const [cause, reading, share] of limits) {
      assert.ok(text.replace(/ +/g, " ").includes(`${cause} ${share} ${reading}`.replace("  ", " ")), `${cause} ${share} ${reading}`);
      await page.click(`#limit-${used.find((limit) => nameOf(limit.cause) === cause).cause}`);
      assert.ok((await page.locator("#timeline svg").getAttribute("aria-label")).endsWith(reading));
    }
    const sizes = await cells(page, "#sizes tr");
    assert.deepEqual(sizes.map((row) => row.slice(0, 2).map(figure)), json.sizes.map((size) => [size.up_to, size.peak_count]));
    assert.equal(await regionsInFlame(page), sum(regionSites(json).map((site) => site.count)));
    assertSize(await page.locator("#flame small").first().innerText(), sum(regionSites(json).map((site) => site.bytes)));
  }));

test("the line meets the limit where the failure is marked", () =>
  open(fromLab("failed"), { colorScheme: "dark" }, async (page, json) => {
    await screenshot(page, "failed-dark");
    const { rank, call } = json.first_failure;
    assert.match(await page.locator("text.mishap").textContent(), new RegExp(`rank ${rank}: ${call} failed`));
    const points = await assertMeets(page);
    const peak = points.reduce((highest, point) => (point[1] < highest[1] ? point : highest));
    await page.locator("#timeline svg").hover({ position: { x: peak[0], y: 100 } });
    assertSize(await page.locator("#timeline .readout").innerText(), json.limits.find((limit) => limit.cause === "rdma-cgroup").used.value);
  }));

test("choosing a rank narrows the rest, and the flame graph zooms and reweighs", () =>
  open(fromLab("failed"), {}, async (page, json) => {
    const all = await regionsInFlame(page);
    const each = [];
    for (const { rank, peak_pinned_bytes } of json.processes) {
      await page.click(`#heatmap .cell[title^="rank ${rank}:"]`);
      assert.equal(await page.locator("#scope [aria-current]").innerText(), `rank ${rank}`);
      assertSize(await page.locator("#limit-memlock small").innerText(), peak_pinned_bytes);
      assert.equal((await cells(page, "#ranks tbody tr")).length, 1);
      each.push([await regionsInFlame(page), sum((await cells(page, "#sizes tr")).map((row) => figure(row[1])))]);
    }
    assert.deepEqual([0, 1].map((part) => sum(each.map((pair) => pair[part]))), [all, sum(json.sizes.map((size) => size.peak_count))]);

    await page.click("#whole-job");
    const own = page.locator('#flame .own[title^="send_blocks (blocks.c:"]').first();
    const width = async (/** @type {import("playwright-core").Locator} */ frame) => (await frame.boundingBox()).width;
    const [whole, byCount] = [await width(page.locator("#flame")), await width(own)];
    assert.ok(Math.abs(byCount / whole - figure((await own.getAttribute("title")).split(" in ")[1]) / all) < 0.01);
    await page.click("#weight-Bytes");
    assert.ok((await width(own)) < byCount - 10);
    await own.click();
    assert.ok((await width(own)) > whole - 3);
    await page.click("#weight-QPs");
    const few = await page.locator("#flame button").count();
    await page.check("#every-frame");
    assert.ok((await page.locator("#flame button").count()) > few);
  }));

test("a job that is still growing has its forecast drawn up to the limit", () =>
  open(fromLab("growing"), {}, async (page, json) => {
    await screenshot(page, "growing");
    assert.equal(await page.getAttribute(`#limit-${json.findings[0].cause}`, "aria-pressed"), "true");
    assert.match(await page.locator("text.forecast").textContent(), /^forecast: full at about \d/);
    const [x1, y1, x2, y2] = await Promise.all(["x1", "y1", "x2", "y2"].map((end) => page.getAttribute("line.forecast", end).then(Number)));
    assert.ok(x2 > x1 && y2 < y1 && y2 >= Number(await page.getAttribute("line.limit", "y1")));
  }));

test("a job that was warned before it died has the warning marked before the failure", () =>
  open(fromLab("failed"), {}, async (page) => {
    assert.match(await page.locator("text.warned").textContent(), /^warned at \d/);
    const [warned, failed] = await Promise.all(["warned", "mishap"].map((kind) => page.getAttribute(`line.${kind}`, "x1").then(Number)));
    assert.ok(warned < failed);
  }));

test("a slow job's page shows the time that registering took, by rank and by call site", () =>
  open(fromLab("slow"), {}, async (page, json) => {
    await screenshot(page, "slow");
    const assertTime = (/** @type {string} */ text, /** @type {number} */ seconds) => {
      const [shown, step] = text.includes(" ms") ? [figure(text) / 1000, 0.0001] : [figure(text), seconds < 10 ? 0.1 : 1];
      assert.ok(seconds > 0 && Math.abs(shown - seconds) <= step, `${text} for ${seconds} s`);
    };
    await page.click("#metric-Registering");
    const rows = await cells(page, "#ranks tbody tr");
    const slowestFirst = [...json.processes].sort((a, b) => b.registration_seconds - a.registration_seconds);
    assert.deepEqual(rows.map((row) => row[0]), slowestFirst.map((process) => `rank ${process.rank}`));
    rows.forEach((row, place) => assertTime(row[7], slowestFirst[place].registration_seconds));

    assert.equal(await page.getAttribute("#weight-Time", "aria-pressed"), "true");
    assertTime(await page.locator("#flame small").first().innerText(), sum(regionSites(json).map((site) => site.seconds)));
    const own = await page.locator('#flame .own[title^="main (rounds.c:"]').first().getAttribute("title");
    assert.ok(figure(own.split(" (").at(-1)) > 25, own);
  }));

test("the verdict needs no script", () =>
  open(fromLab("failed"), { javaScriptEnabled: false }, async (page, json) => {
    assert.ok(await page.getByText(json.findings[0].remedies[0].action).first().isVisible());
    assert.ok(await page.locator("#charts").isHidden());
  }));

test("the page fits a narrow screen", () =>
  open(fromLab("failed"), { viewport: { width: 375, height: 700 } }, async (page) => {
    await screenshot(page, "failed-narrow");
    await assertFits(page);
  }));

test("hostile names stay text", () =>
  open(fromLab("hostile"), { viewport: { width: 375, height: 700 } }, async (page) => {
    await page.click("#heatmap .cell");
    await page.locator("#flame .own").last().click();
    await screenshot(page, "hostile");
    await assertMeets(page);
    for (const place of ["h1", "#verdict", "#notes", "#scope", "#timeline", "#heatmap", "#ranks", "#flame"]) {
      assert.match(await page.locator(place).textContent(), /<img src.x onerror.alert\(1\)>"'&amp;<!--<script>\\u\{1b\}/, place);
    }
    assert.match(await page.locator("#flame").textContent(), /<\/script><img/);
    assert.equal(await page.locator("img").count(), 0);
    await assertFits(page);
  }));

test("a record with little or nothing in it makes a page that says so", async () => {
  for (const records of barren()) {
    await open(records, {}, async (page) => {
      for (const choice of await page.locator("#metric button").all()) await choice.click();
      assert.match(await page.locator("#verdict h2").innerText(), /^the job finished/);
      assert.match(await page.locator("#charts").innerText(), /No call site[^]*No region is on record/);
    });
  }
});

for (const [nodes, each] of [[32, 8], [625, 16]]) {
  test(`among ${nodes} nodes the odd one stands out, and each can be chosen`, () =>
    open(generated(nodes, each), {}, async (page, json) => {
      await screenshot(page, `${nodes}-nodes`);
      const { host, rank } = json.first_failure;
      assert.deepEqual(await page.locator("#odd button").allInnerTexts(), [host]);
      assert.equal(await page.locator("#heatmap .odd").count(), nodes > 48 ? 2 : 1, "its cell, and the tile of its ranks");
      assert.match(await page.locator("#heatmap .odd").first().innerText(), /✕/);
      assert.equal(await regionsInFlame(page), sum(regionSites(json).map((site) => site.count)));
      await page.click("#odd button");
      if (each > 8) await page.click("#more");
      assert.deepEqual((await cells(page, "#ranks tbody tr")).map((row) => row[1]), Array(each).fill(host));
      assert.match(await page.locator("text.mishap").textContent(), new RegExp(`rank ${rank}:`));

      const last = json.processes.at(-1);
      await page.fill("#find", String(last.rank));
      await page.press("#find", "Enter");
      const [[, itsHost, , , mrs]] = await cells(page, "#ranks tbody tr");
      assert.deepEqual([itsHost, figure(mrs), await page.locator("text.mishap").count()], [last.host, last.peak_mr_count, 0]);
      assertSize(await page.locator("#limit-memlock small").innerText(), last.peak_pinned_bytes);
      await page.emulateMedia({ colorScheme: "dark" });
      await screenshot(page, `${nodes}-nodes-one-rank`);
      await page.fill("#find", "nowhere");
      await page.press("#find", "Enter");
      assert.match(await page.locator("#not-found").innerText(), /no such node/);
      await page.setViewportSize({ width: 375, height: 700 });
      await assertFits(page);
    }));
}
