/** Prints the size of the first load, and how a session of 2,000 turns opens and scrolls. Run it on a quiet machine. */

import { setTimeout as pause } from 'node:timers/promises';
import type { Page } from '@playwright/test';
import { conversation, expect, test } from './support/fixtures';

const TURNS = Number(process.env.TURNS ?? 2000);
const OPENINGS = 9;
const FRAMES = 600;
const SCROLL_PX_PER_FRAME = 60;
const TOKEN_MS = 10;
const REPLY = `The **parser** reads each \`line\` once, and keeps nothing but its position.

- It stops at the first error.
- It never looks back.

\`\`\`rust
fn parse(line: &str) -> Result<Entry, Error> {
    let (key, value) = line.split_once('=').ok_or(Error::NoValue)?;
    Ok(Entry::new(key.trim(), value.trim()))
}
\`\`\`

`;

function report(name: string, samples: number[]): void {
  const sorted = samples.toSorted((one, other) => one - other);
  const at = (share: number): string =>
    (sorted[Math.floor(share * (sorted.length - 1))] ?? Number.NaN).toFixed(1);
  console.log(`${name}: p50 ${at(0.5)} ms, p99 ${at(0.99)} ms, worst ${at(1)} ms (${sorted.length} samples)`);
}

/** Notes, in every page, when the frame that first shows the last turn has been painted. */
function watchForLastTurn(last: number): void {
  let wasShown = false;
  new MutationObserver(() => {
    const isShown = document.querySelector(`[data-turn="${last}"]`) !== null;
    if (isShown && !wasShown) requestAnimationFrame(() => setTimeout(() => performance.mark('shown')));
    wasShown = isShown;
  }).observe(document, { childList: true, subtree: true });
  addEventListener('click', () => performance.mark('clicked'), true);
}

/** From the click, or else from the start of the navigation. */
async function timeToShow(page: Page): Promise<number> {
  await page.waitForTimeout(1000);
  await page.waitForFunction(() => performance.getEntriesByName('shown').length);
  return page.evaluate(() => {
    const time = (name: string): number => performance.getEntriesByName(name).at(-1)?.startTime ?? 0;
    const elapsed = time('shown') - time('clicked');
    performance.clearMarks();
    return elapsed;
  });
}

/** As sent, with headers. The API's answers are left out. */
const bytesOfFiles = (page: Page): Promise<number> =>
  page.evaluate(() =>
    (performance.getEntries() as PerformanceResourceTiming[])
      .filter(({ name }) => !name.includes('/api/'))
      .reduce((sum, { transferSize = 0 }) => sum + transferSize, 0),
  );

function frameGaps(page: Page, step: number): Promise<number[]> {
  return conversation(page).evaluate(
    async (scroller, { frames, step }) => {
      const gaps: number[] = [];
      for (let before = await new Promise(requestAnimationFrame); gaps.length < frames; ) {
        if (step) scroller.scrollTop += step;
        const now = await new Promise(requestAnimationFrame);
        gaps.push(now - before);
        before = now;
      }
      return gaps;
    },
    { frames: FRAMES, step },
  );
}

test.use({ hasModel: false });

test(`a session of ${TURNS} turns`, async ({ page, myelin, model, visit }) => {
  // A small window keeps the requests short, and so the session quick to make.
  await myelin.addModel(model.url, 'scripted', 32_000);
  const id = await myelin.newSession('Long');
  myelin.write('parse.rs', REPLY);
  model.script('Explain', { text: REPLY });
  model.script('Read and explain', { calls: [['Read', { path: 'parse.rs' }]] }, { text: REPLY });
  for (let turn = 0; turn < TURNS; turn++)
    await myelin.turn(id, `${turn % 5 ? 'Explain' : 'Read and explain'} ${turn}`);

  await page.addInitScript(watchForLastTurn, TURNS - 1);
  await visit('inbox');
  await expect(page.getByText('Nothing is waiting')).toBeVisible();
  console.log(`First load: ${await bytesOfFiles(page)} bytes`);

  const [clicks, loads]: [number[], number[]] = [[], []];
  for (let opening = 0; opening < OPENINGS; opening++) {
    await page.getByRole('link', { name: 'Inbox' }).click();
    await page.getByRole('link', { name: 'Long' }).click();
    clicks.push(await timeToShow(page));
  }
  console.log(`With the highlighter: ${await bytesOfFiles(page)} bytes`);
  for (let opening = 0; opening < OPENINGS; opening++) {
    await page.reload();
    loads.push(await timeToShow(page));
  }
  report('Open from the sidebar', clicks);
  report('Open by reloading the page', loads);

  let isStreaming = true;
  function* stream() {
    while (isStreaming) for (const word of REPLY.split(/(?= )/)) yield* [word, () => pause(TOKEN_MS)];
  }
  await myelin.prompt(id, model.script('Stream', { text: stream() }));
  await expect(conversation(page).locator(`[data-turn="${TURNS}"] .reply`)).toBeVisible();
  report('Frame, following the stream', await frameGaps(page, 0));
  report('Frame, scrolling back while it streams', await frameGaps(page, -SCROLL_PX_PER_FRAME));
  console.log(`Turns in the page: ${await page.locator('.turn').count()}`);
  isStreaming = false;
});
