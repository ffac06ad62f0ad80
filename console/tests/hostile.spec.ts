import { createServer } from 'node:http';
import { button, conversation, expect, overflowing, send, test } from './support/fixtures';
import { listen } from './support/loopback';

const SCRIPT = 'document.title="hacked"';

test("a model's and a tool's text stays text, and loads nothing", async ({ page, myelin, model, visit }) => {
  const fetched: (string | undefined)[] = [];
  const bystander = createServer((request, response) => response.end(String(fetched.push(request.url))));
  const other = await listen(bystander.unref());
  const markup = `<img src="${other}/tag" onerror='${SCRIPT}'>`;
  const markdown = [
    `<script>${SCRIPT}</script>`,
    `Inline ${markup} <svg onload='${SCRIPT}'></svg>`,
    `<iframe src="${other}/frame"></iframe><style>@import "${other}/style";</style>`,
    `![a picture](${other}/picture) ![by reference][ref] ![own](icon.svg)`,
    `[ref]: ${other}/reference`,
    `[one](javascript:alert(1)) [two](JaVa&#x53;cript:alert(1)) [three](data:text/html,x) <javascript:alert(1)>`,
    '[four](#token=other) [five](api/v1/shutdown) [six](//localhost/x)',
    `| ${markup} |\n| - |\n| &lt;b&gt; &amp; &#65; |`,
    `\`\`\`html" onclick="x\n${markup}\n\`\`\``,
    `${'> '.repeat(200)}deep`,
    'wide'.repeat(200),
  ].join('\n\n');
  myelin.write('page.html', `\x1b[31m${markup}\x1b[0m`);

  await visit(`session?id=${await myelin.newSession(markup)}`);
  await send(
    page,
    model.script(
      '<b>Read it</b>',
      { text: markdown, calls: [['Bash', { command: 'cat page.html # \u202eharmless' }]] },
      { text: `${'>'.repeat(20_000)} too deep to parse` },
    ),
  );
  await expect(page.getByRole('form')).toContainText('# \\u{202e}harmless');
  await button(page, 'Approve').click();

  const said = conversation(page);
  await expect(said.locator('footer')).toBeVisible();
  await expect(said.locator('.prompt')).toHaveText('<b>Read it</b>');
  await expect(said).toContainText(`<script>${SCRIPT}</script>`);
  await expect(said.locator('td')).toHaveText('<b> & A');
  await expect(said.locator('.output')).toHaveText(markup);
  await expect(said).toContainText('too deep to parse');
  await expect(page.getByRole('heading', { level: 1 })).toHaveText(markup);
  await expect(page.locator('main :is(script, img, iframe, style, b, [onload], [onclick])')).toHaveCount(0);
  const links = await said
    .getByRole('link')
    .evaluateAll((all) => all.map((link) => link.getAttribute('href')));
  expect(links).toEqual([`${other}/picture`, `${other}/reference`]);
  expect(await page.title()).not.toBe('hacked');
  expect(await overflowing(page)).toEqual([]);
  expect(fetched).toEqual([]);
  bystander.close();
});
