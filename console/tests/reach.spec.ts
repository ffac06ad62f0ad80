/** From a phone, and through proxies. */

import { createServer, request as forward } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import type { Page } from '@playwright/test';
import { button, conversation, expect, messageBox, overflowing, test } from './support/fixtures';
import { listen } from './support/loopback';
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

test('the console works under a prefix that the gateway knows nothing of', async ({
  page,
  myelin,
  model,
}) => {
  const [prefix, port, strays] = ['/devices/laptop', Number(new URL(myelin.url).port), [] as string[]];
  const strip = (path = ''): string => {
    if (!path.startsWith(`${prefix}/`)) strays.push(path);
    return path.slice(prefix.length) || '/';
  };
  const ignore = (): void => undefined;
  const proxy = createServer((request, response) => {
    const { method, headers, url } = request;
    const onward = forward({ host: '127.0.0.1', port, method, headers, path: strip(url) }, (answer) =>
      pipeline(answer, response.writeHead(answer.statusCode ?? 502, answer.headers), ignore),
    );
    request.pipe(onward.on('error', () => response.destroy()));
  }).on('upgrade', ({ url, headers }, socket) => {
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    const gateway = connect(port, '127.0.0.1');
    gateway.write(`GET ${strip(url)} HTTP/1.1\r\n${lines.join('')}\r\n`);
    pipeline(socket, gateway, socket, ignore);
  });

  await myelin.newSession('Gives a folder');
  await converse(page, model, `${await listen(proxy.unref())}${prefix}/#token=${myelin.token}`);
  expect(strays).toEqual([]);
  proxy.close();
});
