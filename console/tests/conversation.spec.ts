import { button, chooseFromMenu, conversation, expect, messageBox, send, test } from './support/fixtures';
import { Gate } from './support/model';

const PIXEL =
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==';

test('a turn shows its thinking, asks before an edit, and shows the diff', async ({
  page,
  myelin,
  model,
  visit,
}) => {
  myelin.write('greet.py', 'def greet():\n    return "hi"\n');
  const edit = {
    path: 'greet.py',
    old_string: 'def greet():\n    return "hi"',
    new_string: 'def greet():\n    return "hello"',
  };
  await visit(`session?id=${await myelin.newSession('Greeting')}`);
  await send(
    page,
    model.script(
      'Be more formal',
      { thinking: 'One word will do.', calls: [['Edit', edit]] },
      { text: ['It is **done**:\n\n```py', 'thon\nimport greet\n```'] },
    ),
  );

  const request = page.getByRole('form');
  await expect(request.locator('del')).toHaveText('return "hi"');
  await expect(request.locator('ins')).toHaveText('return "hello"');
  expect(myelin.read('greet.py')).toContain('"hi"');
  await button(request, 'Approve').click();

  const turn = conversation(page).getByRole('article');
  await expect(turn.locator('.reply strong')).toHaveText('done');
  expect(myelin.read('greet.py')).toContain('"hello"');
  await expect(request).toHaveCount(0);
  await expect(turn.locator('.tool')).toContainText('Approved by server');
  await expect(turn.locator('.tool ins')).toHaveText('return "hello"');
  await expect(turn.locator('.code-block .hljs-keyword')).toHaveText('import');
  await expect(turn).not.toContainText('One word will do.');
  await button(turn, 'Thoughts').click();
  await expect(turn).toContainText('One word will do.');
  await button(page, 'Tokens and context').click();
  await expect(page.locator('.panel')).toContainText('Output tokens240');
});

test('live output, todos, a subagent and a background task', async ({ page, myelin, model, visit }) => {
  const todos = [
    { title: 'Look around', status: 'done' },
    { title: 'Build it', status: 'in_progress' },
  ];
  const command = 'echo step-$((1+1)); until [ -e go ]; do sleep 0.1; done; echo step-$((2+1))';
  await visit(`session?id=${await myelin.newSession('Tools', 'yolo')}`);
  await send(
    page,
    model.script(
      'Use everything',
      { calls: [['TodoList', { todos }]] },
      { calls: [['Bash', { command }]] },
      {
        calls: [
          ['Agent', { description: 'Survey', prompt: model.script('Count the herons', { text: 'Seven.' }) }],
        ],
      },
      { calls: [['Bash', { command: 'sleep 600', description: 'Keep watch', run_in_background: true }]] },
    ),
  );
  await expect(conversation(page).locator('.output')).toHaveText('step-2');
  await expect(page.locator('.tray')).toContainText('1 of 2 doneBuild it');
  myelin.write('go', '');
  await expect(conversation(page).locator('.output').first()).toHaveText('step-2\nstep-3');

  await page.locator('.tray').getByRole('button', { name: 'Keep watch' }).click();
  await button(page, 'Stop the task').click();
  await expect(conversation(page).getByRole('button', { name: 'Keep watch' })).toContainText('Stopped');
  await expect(page.locator('.tray')).not.toContainText('Keep watch');

  await page.getByRole('link', { name: 'Open the subagent' }).click();
  await expect(conversation(page).locator('.reply')).toHaveText('Seven.');
  await expect(messageBox(page)).toHaveCount(0);
});

test('the queue outlasts a reload, and a turn can be steered and stopped', async ({
  page,
  myelin,
  model,
  visit,
}) => {
  const gate = new Gate();
  await visit(`session?id=${await myelin.newSession('Queue')}`);
  await send(page, model.script('Take your time', { text: ['Starting.', gate.wait] }));
  await expect(conversation(page)).toContainText('Starting.');
  await send(page, 'Never mind this');
  await send(page, 'Use tabs');
  await send(page, model.script('And be brief', { text: ['Noted.', new Gate().wait] }), 'Control+Enter');
  await expect(conversation(page)).toContainText('And be brief');
  await messageBox(page).fill('half a thought');

  await page.reload();
  const queued = page.locator('.queued');
  await expect(queued).toContainText(['Never mind this', 'Use tabs']);
  await expect(messageBox(page)).toHaveValue('half a thought');
  await expect(conversation(page)).toContainText('And be brief');
  await button(queued.first(), 'Remove').click();
  await expect(queued).toHaveCount(1);
  await button(queued, 'Steer').click();
  await expect(queued).toHaveCount(0);

  gate.open();
  await expect(conversation(page)).toContainText('Noted.');
  expect(model.lastRequest).toContain('Use tabs');
  expect(model.lastRequest).not.toContain('Never mind this');
  await button(page, 'Stop').click();
  await expect(conversation(page).getByRole('article')).toHaveCount(1);
  await expect(conversation(page)).toContainText('Stopped');
  await expect(button(page, 'Stop')).toHaveCount(0);
});

test('a steer does not cut a reply in two, live or after a reload', async ({
  page,
  myelin,
  model,
  visit,
}) => {
  const [middle, end] = [new Gate(), new Gate()];
  await visit(`session?id=${await myelin.newSession('Steered')}`);
  await send(page, model.script('Write', { text: ['```\nfirst ha', middle.wait, 'lf\n```', end.wait] }));
  await expect(conversation(page)).toContainText('first ha');
  await send(page, 'Use tabs', 'Control+Enter');
  await expect(conversation(page)).toContainText('Use tabs');
  middle.open();

  const said = conversation(page).locator('.prompt, .reply');
  await expect(said).toHaveText(['Write', 'first half', 'Use tabs']);
  await page.reload();
  await expect(said).toHaveText(['Write', 'first half', 'Use tabs']);
  end.open();
  await expect(said).toHaveText(['Write', 'first half', 'Use tabs', 'Done.']);
});

test("an input method's Enter sends nothing", async ({ page, myelin, visit }) => {
  await visit(`session?id=${await myelin.newSession('输入法')}`);
  await messageBox(page).click();
  const browser = await page.context().newCDPSession(page);
  await browser.send('Input.imeSetComposition', { text: 'nihao', selectionStart: 5, selectionEnd: 5 });
  await browser.send('Input.dispatchKeyEvent', {
    type: 'rawKeyDown',
    key: 'Enter',
    windowsVirtualKeyCode: 13,
  });
  await browser.send('Input.insertText', { text: '你好' });
  // As Safari reports it: after the composition has ended.
  await browser.send('Input.dispatchKeyEvent', {
    type: 'rawKeyDown',
    key: 'Enter',
    windowsVirtualKeyCode: 229,
  });
  await page.keyboard.press('Shift+Enter');
  await page.keyboard.insertText('世界');
  await page.keyboard.press('Enter');
  await expect(conversation(page).locator('.prompt')).toHaveText(['你好\n世界']);
});

test('attachments and settings reach the agent', async ({ page, myelin, model, visit }) => {
  await myelin.addModel(model.url, 'second');
  const id = await myelin.newSession('Files');
  await visit(`session?id=${id}`);
  await page.getByLabel('Model').selectOption({ label: 'second' });
  await page.getByLabel('Permissions').selectOption('yolo');
  await button(page, 'Plan').click();
  await expect
    .poll(() => myelin.api(`sessions/${id}/status`))
    .toMatchObject({ model: 'second/second', permission: 'yolo', plan_mode: true });

  await page.locator('[type=file]').setInputFiles([
    { name: 'dot.png', mimeType: 'image/png', buffer: Buffer.from(PIXEL, 'base64') },
    { name: 'notes.txt', mimeType: 'text/plain', buffer: Buffer.from('some notes') },
  ]);
  await button(page, 'Send').click();
  await expect(conversation(page)).toContainText('Done.');
  expect(model.lastRequest).toContain('data:image/png');
  expect(model.lastRequest).toContain('notes.txt');
  await expect(conversation(page).getByRole('img', { name: 'dot.png' })).toHaveJSProperty('naturalWidth', 1);
  await expect(button(conversation(page), 'notes.txt')).toBeVisible();
  await expect(page.locator('.attachments')).toHaveCount(0);
});

test('rename, fork, undo, archive, restore and delete', async ({ page, myelin, visit }) => {
  const id = await myelin.newSession('Draft');
  await myelin.turn(id, 'First');
  await myelin.turn(id, 'Second');
  await visit(`session?id=${id}`);
  const [title, listed] = [
    page.getByRole('heading', { level: 1 }),
    page.locator('.workspace .nav-link .grow'),
  ];
  const prompts = conversation(page).locator('.prompt');

  await chooseFromMenu(page, 'Rename');
  await page.getByLabel('Title').fill('Original');
  await page.keyboard.press('Enter');
  await expect(title).toHaveText('Original');
  await chooseFromMenu(page, 'Fork');
  await expect(title).toHaveText('Fork: Original');
  await expect(prompts).toHaveText(['First', 'Second']);

  await chooseFromMenu(page, 'Undo the last turn');
  await button(page, 'Undo').click();
  await expect(prompts).toHaveText(['First']);
  await expect(messageBox(page)).toHaveValue('Second');
  await send(page, 'Another');
  await expect(prompts).toHaveText(['First', 'Another']);
  await expect(conversation(page).locator('footer')).toHaveCount(2);
  await expect(page.locator('.sidebar .spinner')).toHaveCount(0);

  await chooseFromMenu(page, 'Archive');
  await expect(listed).toHaveText(['Original']);
  await myelin.api(`sessions/${id}:archive`, {});
  await page.getByRole('link', { name: 'Archive' }).click();
  await button(page.locator('.card', { hasText: 'Fork: Original' }), 'Restore').click();
  await expect(listed).toHaveText(['Fork: Original']);
  await expect(button(page, 'Delete')).toHaveCount(1);
  await button(page, 'Delete').click();
  await button(page.getByRole('dialog'), 'Delete').click();
  await expect(page.getByText('The archive is empty')).toBeVisible();
  await visit(`session?id=${id}`);
  await expect(title).toHaveText('No such session');
});

test('a turn that fails says why, once', async ({ page, myelin, model, visit }) => {
  const models = [{ model: 'locked', max_context_size: 128_000 }];
  await myelin.api('providers', {
    id: 'locked',
    type: 'openai',
    base_url: model.url,
    api_key: 'expired',
    models,
  });
  await visit(`session?id=${await myelin.newSession('Unlucky')}`);
  await page.getByLabel('Model').selectOption({ label: 'locked' });
  await expect
    .poll(() => myelin.api('sessions'))
    .toMatchObject({ items: [{ agent_config: { model: 'locked/locked' } }] });
  await send(page, 'Hello');
  await expect(conversation(page).getByRole('alert')).toHaveText([/That key is not known here/]);
  await expect(page.getByRole('link', { name: 'Unlucky' })).toContainText('Failed');
  await page.reload();
  await expect(conversation(page).getByRole('alert')).toHaveText([/That key is not known here/]);
});
