import { button, conversation, expect, messageBox, send, test } from './support/fixtures';
import { Gate } from './support/model';

test('a reload in the middle of a reply loses no word and doubles none', async ({
  page,
  myelin,
  model,
  visit,
}) => {
  const words: string[] = [];
  let isFlowing = true;
  const [last, pause] = [new Gate(), () => new Promise((resolve) => setTimeout(resolve, 10))];
  function* flow() {
    while (isFlowing) {
      words.push(`w${words.length}`);
      yield `${words.at(-1)} `;
      yield pause;
    }
    yield 'end';
    yield last.wait;
  }
  await visit(`session?id=${await myelin.newSession('Streaming')}`);
  await send(page, model.script('Keep talking', { text: flow() }));
  const reply = conversation(page).locator('.reply');
  for (let reloads = 0; reloads < 2; reloads++) {
    await expect(reply).toContainText(`w${words.length + 10} `);
    await page.reload();
  }
  await expect(reply).toContainText(`w${words.length + 10} `);
  isFlowing = false;

  // The reply is still open, so this text was put together from deltas, and not sent again whole.
  await expect(reply).toContainText('end');
  await expect(reply).toHaveText(`${words.join(' ')} end`);
  last.open();
  await expect(button(page, 'Stop')).toHaveCount(0);
  await expect(conversation(page).locator('.prompt')).toHaveText(['Keep talking']);
});

test('an approval outlasts a killed engine, and can then be given', async ({
  page,
  myelin,
  model,
  visit,
}) => {
  const id = await myelin.newSession('Durable');
  await visit(`session?id=${id}`);
  await send(
    page,
    model.script('Log it', { text: 'One moment.', calls: [['Bash', { command: 'echo once >> log' }]] }),
  );
  await expect(page.getByRole('form')).toContainText('echo once');

  myelin.killEngine();
  // Only the new engine can make this change, and the page hears of it without a reload.
  await expect(() => myelin.api(`sessions/${id}/profile`, { title: 'Revived' })).toPass();
  await expect(page.getByRole('heading', { level: 1 })).toHaveText('Revived');
  await button(page, 'Approve').click();

  await expect(conversation(page).locator('.reply')).toHaveText(['One moment.', 'Done.']);
  await expect(conversation(page).locator('.tool')).toContainText('Approved by server');
  await expect(page.getByRole('form')).toHaveCount(0);
  expect(myelin.read('log')).toBe('once\n');
});

test('text that a killed engine had not stored is taken back', async ({ page, myelin, model, visit }) => {
  await visit(`session?id=${await myelin.newSession('Cut short')}`);
  await send(page, model.script('Tell me', { text: ['A lost beginning', new Gate().wait] }));
  await expect(conversation(page)).toContainText('A lost beginning');
  model.script('Tell me', { text: 'The whole answer.' });
  myelin.killEngine();
  await expect(conversation(page).locator('.reply')).toHaveText(['The whole answer.']);
  await expect(conversation(page).locator('.prompt')).toHaveText(['Tell me']);
  await expect(conversation(page)).not.toContainText('undone');
});

test('the page says when the server is away, keeps the draft, and catches up', async ({
  page,
  myelin,
  visit,
}) => {
  const id = await myelin.newSession('Patient');
  await visit(`session?id=${id}`);
  await messageBox(page).fill('Are you there?');
  await myelin.stop();
  await expect(page.getByText('Offline')).toBeVisible();
  await messageBox(page).press('Enter');
  await expect(page.getByRole('alert')).toContainText('cannot be reached');

  await myelin.start();
  await myelin.turn(id, 'Meanwhile');
  await expect(page.getByText('Offline')).toHaveCount(0);
  await expect(conversation(page).locator('.prompt')).toHaveText(['Meanwhile']);
  await messageBox(page).press('Enter');
  await expect(conversation(page).locator('.prompt')).toHaveText(['Meanwhile', 'Are you there?']);
});

test('a prompt whose answer was lost runs once when it is sent again', async ({ page, myelin, visit }) => {
  const id = await myelin.newSession('Once');
  await visit(`session?id=${id}`);
  await page.route('**/prompts', (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await messageBox(page).fill('Pay the invoice');
  await messageBox(page).press('Enter');
  await expect(page.getByRole('alert')).toBeVisible();
  await page.reload();
  await expect(messageBox(page)).toHaveValue('Pay the invoice');
  await send(page, 'Pay the invoice');
  await send(page, 'Thanks');
  await expect(conversation(page).locator('.prompt')).toHaveText(['Pay the invoice', 'Thanks']);
});
