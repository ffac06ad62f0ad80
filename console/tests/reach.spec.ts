/** From a phone, and under a prefix. */

import type { Page } from '@playwright/test';
import { button, conversation, expect, messageBox, overflowing, test } from './support/fixtures';
import type { Model } from './support/model';

test.describe('on a phone', () => {
  test.use({ viewport: { width: 360, height: 640 }, hasTouch: true, isMobile: true });

  test('a session is opened, prompted and approved, and nothing sticks out', async ({
    page,
    myelin,
    model,
    visit,
  }) => {
    const content = `const wide = "${'x'.repeat(300)}";\n`.repeat(80);
    const write = { path: `${'long/'.repeat(20)}name.js`, content };
    const prompt = model.script(
      'Write it',
      { calls: [['Write', write]] },
      { text: `\`\`\`\n${content}\`\`\`\nAll written.` },
    );
    await myelin.newSession('A session whose title is much too long for a phone to show');
    await visit();
    const listed = page.getByRole('link', { name: 'A session whose' });
    await expect(messageBox(page)).toBeVisible();
    await expect(listed).toBeHidden();
    await button(page, 'Menu').tap();
    await listed.tap();
    await expect(listed).toBeHidden();
    await expect(conversation(page)).toBeVisible();

    await messageBox(page).fill(prompt);
    await messageBox(page).press('Enter');
    await expect(messageBox(page)).toHaveValue(`${prompt}\n`);
    await button(page, 'Send').tap();
    for (const name of ['Approve', 'Reject', 'Stop'])
      await expect(button(page, name)).toBeInViewport({ ratio: 1 });
    expect(await overflowing(page)).toEqual([]);
    await button(page, 'Approve').tap();
    await expect(conversation(page).getByText('All written.')).toBeInViewport();
    expect(await overflowing(page)).toEqual([]);
    expect(myelin.read(write.path)).toBe(content);
  });
});

/** Uses the page, its late script, the API and the socket. */
async function converse(page: Page, model: Model, address: string): Promise<void> {
  await page.goto(address);
  await messageBox(page).fill(model.script('Show code', { text: '```js\nreturn 1;\n```' }));
  await messageBox(page).press('Enter');
  await expect(conversation(page).locator('.hljs-keyword')).toHaveText('return');
}

test.describe('with a base path', () => {
  test.use({ flags: '--base-path=/team/agent' });

  test('the console works under it', async ({ page, myelin, model }) => {
    await myelin.newSession('Gives a folder');
    expect(myelin.url).toMatch(/\/team\/agent$/);
    await converse(page, model, `${myelin.url}#token=${myelin.token}`);
  });
});

test('the console works through a relay, under a prefix that the gateway knows nothing of', async ({
  page,
  myelin,
  model,
}) => {
  await myelin.newSession('Gives a folder');
  const link = await myelin.moveBehindRelay();
  const [prefix, requested] = [link.replace(/#.*/, ''), [] as string[]];
  expect(prefix).toMatch(/\/d\/\w+\/$/);
  page.on('request', (request) => requested.push(request.url()));
  await converse(page, model, link);
  await expect(page.getByRole('link', { name: 'Settings' })).toContainText('remote-control');
  expect(requested.filter((url) => !url.startsWith(prefix))).toEqual([]);
});
