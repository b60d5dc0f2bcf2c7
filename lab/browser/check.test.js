// The page of `pintop check --html`, used as a reader would use it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { inScratch, screenshot, visit } from "./page.js";

/** @param {string[]} words The arguments of `many-nodes`. */
function simulated(...words) {
  const file = inScratch("check.html");
  writeFileSync(file, execFileSync("many-nodes", words, { maxBuffer: 2 ** 26 }));
  return file;
}

test("the one slow node of 1,000 stands out on the first screen, and leads to its finding", () =>
  visit(simulated("1000"), {}, async (page) => {
    await screenshot(page, "check-1000");
    assert.equal(await page.locator("#fleet > *").count(), 1000);
    assert.deepEqual(await page.locator("#fleet a").allInnerTexts(), ["! node0617"]);
    const [bad, sound] = await Promise.all(["a", "i"].map((tag) => page.locator(`#fleet ${tag}`).first().boundingBox()));
    assert.ok(bad.y + bad.height < 900 && bad.width * bad.height > 5 * sound.width * sound.height);
    await page.click("#fleet a");
    assert.match(await page.locator(":target").innerText(), /node0617 has less bandwidth[^]*25% of what/);
    const chart = page.getByRole("img", { name: "Bandwidth" });
    const [slow, others] = await Promise.all([".slow", ".sound"].map((marks) => chart.locator(marks).boundingBox()));
    assert.ok(slow.y > others.y + others.height + 100 && slow.width < 20);
    assert.equal(await chart.locator(".culprit text").textContent(), "node0617");
  }));

test("a dead node differs from a slow one, also in the dark and on a phone", () =>
  visit(simulated("700", "dead"), { colorScheme: "dark", viewport: { width: 380, height: 800 } }, async (page) => {
    await screenshot(page, "check-phone");
    assert.deepEqual(await page.locator("#fleet a").allInnerTexts(), ["✕ node0203", "! node0617"]);
    const chart = page.getByRole("img", { name: "Pairs that" });
    assert.deepEqual(await chart.locator(".culprit text").allTextContents(), ["node0203", "node0617"]);
    assert.equal(await chart.locator(".broken").count(), 1);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= document.documentElement.clientWidth));
  }));

test("what a node says stays text", () => {
  const node = JSON.parse(readFileSync("crates/pintop/tests/released/snapshot-1.json", "utf8"));
  const [host, saved, file] = ['"><img src=x>', inScratch("nodes.json"), inScratch("text.html")];
  const lines = ["n1", "n2", host].map((name) => JSON.stringify({ ...node, node: { ...node.node, host: name, kernel: name === host ? host : "6.1" } }));
  writeFileSync(saved, lines.join("\n"));
  execFileSync("pintop", ["check", saved, "--html", file]);
  return visit(file, {}, async (page) => {
    assert.equal(await page.locator("img").count(), 0);
    assert.equal(await page.getAttribute("#fleet a", "title"), `${host}: kernel`);
    assert.ok((await page.locator(".summary").innerText()).startsWith(`kernel is ${host} on ${host}`));
  });
});
