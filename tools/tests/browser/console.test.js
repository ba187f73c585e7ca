// The console in headless Chromium, against the real command and a queue manager of its own.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";
import { chromium } from "playwright-core";

const MARKUP = `<img src=x onerror="document.title='broken'"><b>bold</b>`;

const built = join(import.meta.dirname, "../../../target/debug/tickwire");
const program = process.env.TICKWIRE ?? built;
const directory = mkdtempSync(join(tmpdir(), "tickwire-"));
const env = { ...process.env, TICKWIRE_QMGR: join(directory, "qmgr") };
/** @type {import("node:child_process").ChildProcess[]} */
const children = [];

/** @param {string} words */
function run(words, input = "") {
  return execFileSync(program, words.split(" "), { env, input, encoding: "utf8", stdio: "pipe" });
}

/** @param {string[]} words */
function start(...words) {
  const child = spawn(program, words, { env, stdio: ["pipe", "pipe", "ignore"] });
  children.push(child);
  return child;
}

const topic = "<b>prices<b>";
const publisher = start("pub", topic, "--via", `shm://console-${process.pid}`);
const served = start("console", "--pid", String(publisher.pid));
const address = String((await once(served.stdout, "data"))[0]).trim();
const executablePath =
  process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const page = await browser.newPage();
page.setDefaultTimeout(60_000);
/** @type {string[]} */
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("request", (request) => {
  if (new URL(request.url()).origin !== new URL(address).origin) faults.push(request.url());
});
await page.goto(address);

afterEach(async () => {
  assert.deepEqual(faults, []);
  assert.equal(await page.locator("img, td b").count(), 0);
  assert.equal(await page.title(), "Tickwire console");
});

after(async () => {
  await browser.close();
  const running = children.filter((child) => child.kill());
  await Promise.all(running.map((child) => once(child, "exit")));
  run("qmgr delete --yes");
  rmSync(directory, { recursive: true });
});

/** @param {string} name */
const click = (name) => page.getByRole("button", { name, exact: true }).last().click();

/** @param {string} name */
const queueRow = (name) => page.locator(`#queues tr:has(td:first-child :text-is("${name}"))`);

/** @type {(name: string, depth: number) => Promise<void>} */
const expectDepth = (name, depth) => queueRow(name).locator(`.number:text-is("${depth}")`).waitFor();

test("an operator creates queues and makes one stream to the other", async () => {
  await page.getByText("There are no queues yet.").waitFor();
  for (const name of ["AUDIT", "Orders"]) {
    await click("New queue");
    await page.locator("[name=QUEUE]").fill(name);
    await click("Save");
    await expectDepth(name, 0);
  }
  await queueRow("Orders").getByText("Edit").click();
  await page.getByLabel("STREAMQ").fill("AUDIT");
  await page.getByLabel("STRMQOS").selectOption("MUSTDUP");
  await page.getByLabel("CAPEXPRY").fill("soon");
  await click("Save");
  await page.getByRole("alert").getByText("tenths of a second").waitFor();
  await page.getByLabel("CAPEXPRY").fill("36000");
  await click("Save");
  await queueRow("Orders").filter({ hasText: /→ AUDIT\s*MUSTDUP\s*3600 s/ }).waitFor();

  const shown = run("mqsc", "DISPLAY QLOCAL('Orders')");
  for (const attribute of ["STREAMQ(AUDIT)", "STRMQOS(MUSTDUP)", "CAPEXPRY(36000)"]) {
    assert.ok(shown.includes(attribute), shown);
  }
});

test("messages are shown as text, page by page, and replayed", async () => {
  const bodies = [MARKUP, ...Array.from({ length: 29 }, (_, n) => `buy ${n}`)];
  run("put Orders", `${bodies.join("\n")}\n`);
  await expectDepth("AUDIT", 30);
  run("get Orders");
  await queueRow("AUDIT").getByText("Browse").click();
  assert.equal(await page.locator("#messages summary").first().textContent(), MARKUP);
  await click("Newer");
  await page.getByText("buy 28", { exact: true }).waitFor();

  await page.locator("#messages").getByText("Replay").last().click();
  await page.locator("#replayer").getByRole("button", { name: "Replay" }).click();
  await page.getByText("Copied 1 message from AUDIT to Orders").waitFor();
  assert.equal(run("get Orders"), "buy 28\n");

  await click("Replay all");
  await page.getByLabel("Move, rather than copy").check();
  await page.locator("#replayer").getByRole("button", { name: "Replay" }).click();
  await expectDepth("Orders", 30);
  await expectDepth("AUDIT", 0);
  assert.equal(run("get Orders"), `${bodies.join("\n")}\n`);
});

test("a live topic is listed and plotted, with its name as text", async () => {
  const feeding = setInterval(() => publisher.stdin.write("tick\n"), 10);
  try {
    await page.locator("#transport code").getByText(topic).waitFor();
    const key = page.locator("#traffic li").filter({ hasText: new RegExp(`${topic} out [1-9]`) });
    const line = page.locator(`#traffic polyline.${await key.getAttribute("class")}`);
    const points = String(await line.getAttribute("points")).split(" ");
    assert.ok(new Set(points.map((point) => point.split(",")[1])).size > 1, "the line is flat");
  } finally {
    clearInterval(feeding);
  }
});

test("a page from another origin changes nothing, even with the token", async () => {
  const server = createServer((_, response) => response.end("elsewhere")).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  const other = await browser.newPage();
  await other.goto(`http://127.0.0.1:${port}/`);
  const body = JSON.stringify({ name: "FOREIGN", is_new: true, attributes: {} });
  const order = { url: address.replace("/?", "/api/queue?"), body };
  await other.evaluate(async ({ url, body }) => {
    await fetch(url, { method: "POST", mode: "no-cors", body });
  }, order);
  await other.close();
  server.close();
  assert.doesNotMatch(run("mqsc", "DISPLAY QLOCAL(*)"), /FOREIGN/);

  await fetch(order.url, { method: "POST", body });
  await expectDepth("FOREIGN", 0);
});
