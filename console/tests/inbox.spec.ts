import type { Locator } from '@playwright/test';
import { button, conversation, expect, send, test } from './support/fixtures';

async function expectToTakeKeys(card: Locator): Promise<void> {
  await expect(card).toBeFocused();
  await expect(card).toHaveClass(/takes-keys/);
}

const options = (...labels: string[]) => labels.map((label) => ({ label, description: `About ${label}` }));

test('the inbox gathers every session, is answered by keyboard, and says who answered', async ({
  page,
  myelin,
  model,
  visit,
}) => {
  const colleague = await myelin.command('token', 'create', 'night-shift', '--role=operator');
  const ask = async (title: string, tool: string, input: object): Promise<string> => {
    const id = await myelin.newSession(title);
    await myelin.turn(id, model.script(`Begin ${title}`, { calls: [[tool, input]] }));
    return id;
  };
  const questions = [
    { question: 'Which colour?', header: 'Colour', options: options('Red', 'Teal') },
    {
      question: 'Which sizes?',
      header: 'Sizes',
      multi_select: true,
      options: options('Small', 'Medium', 'Large'),
    },
  ];
  await ask('Alpha', 'Bash', { command: 'echo yes > alpha' });
  await ask('Beta', 'AskUserQuestion', { questions });
  await visit('settings');
  await expect(page).toHaveTitle(/^\(2\)/);
  const gamma = await ask('Gamma', 'Bash', { command: 'echo yes > gamma' });
  await ask('Delta', 'Bash', { command: 'echo yes > delta' });
  await expect(page.getByRole('link', { name: 'Inbox' })).toHaveText('Inbox4');

  await page.keyboard.press('i');
  const [cards, answered] = [page.getByRole('form'), page.getByRole('list', { name: 'Recently answered' })];
  await expect(cards).toContainText(['Alpha', 'Beta', 'Gamma', 'Delta']);
  await page.keyboard.press('j');
  await expectToTakeKeys(cards.first());
  await page.keyboard.press('a');
  await expect(answered).toContainText('Approved by server');
  await expectToTakeKeys(cards.filter({ hasText: 'Beta' }));
  await expect.poll(() => model.lastRequest).toMatch(/Begin Alpha.*"tool"/);
  expect(myelin.read('alpha')).toBe('yes\n');

  await page.keyboard.type('213', { delay: 20 });
  await expect(page.getByLabel('Large')).toBeChecked();
  await page.keyboard.press('Enter');
  await expect.poll(() => model.lastRequest).toMatch(/"tool".*Teal.*Small, Large/);
  await expect(cards.filter({ hasText: 'Gamma' })).toBeFocused();

  const { items } = await myelin.api<{ items: { approval_id: string }[] }>(
    `sessions/${gamma}/approvals?status=pending`,
  );
  await myelin.api(
    `sessions/${gamma}/approvals/${items[0]?.approval_id}`,
    { decision: 'rejected' },
    colleague,
  );
  await expect(answered).toContainText('Rejected by night-shift');
  // The key that was meant for Gamma must not approve Delta.
  await page.keyboard.press('a');
  await page.keyboard.press('j');
  await expect(cards).toBeFocused();
  await cards.getByRole('textbox').pressSequentially('a bad name');
  await page.keyboard.press('Enter');
  await expect(page.getByText('Nothing is waiting')).toBeVisible();
  await expect(answered.getByRole('listitem').first()).toContainText(/Delta.*Rejected by server/);
  await expect.poll(() => model.lastRequest).toContain('a bad name');
});

test("a subagent's approval comes to the session, and one for the session is asked once", async ({
  page,
  myelin,
  model,
  visit,
}) => {
  const append: [string, object] = ['Bash', { command: 'echo line >> log' }];
  const prompt = model.script('Write twice', { calls: [append] }, { calls: [append] });
  await visit(`session?id=${await myelin.newSession('Delegating')}`);
  await send(
    page,
    model.script('Delegate', { calls: [['Agent', { description: 'Writer', prompt }]] }, { text: 'Over.' }),
  );
  await expect(page.getByRole('form')).toContainText('Subagent');
  await button(page, 'Allow for this session').click();
  await expect(conversation(page)).toContainText('Over.');
  expect(myelin.read('log')).toBe('line\nline\n');
});

test('a double click answers one request only', async ({ page, myelin, model, visit }) => {
  await visit(`session?id=${await myelin.newSession('Twice')}`);
  await send(
    page,
    model.script(
      'Run both',
      { calls: [['Bash', { command: 'echo one' }]] },
      { calls: [['Bash', { command: 'echo two' }]] },
    ),
  );
  await button(page, 'Approve').click();
  await expect(page.getByRole('form')).toContainText('echo two');
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await button(page, 'Reject').click();
  await expect(conversation(page).locator('.verdict')).toHaveText([
    'Approved by server',
    'Rejected by server',
  ]);
});

test('a click that was aimed at a request does not answer the one that takes its place', async ({
  page,
  myelin,
  model,
  visit,
}) => {
  const ids = [];
  for (const name of ['aimed', 'next']) {
    const id = await myelin.newSession(name);
    await myelin.turn(
      id,
      model.script(`Begin ${name}`, { calls: [['Bash', { command: `echo yes > ${name}` }]] }),
    );
    ids.push(id);
  }
  await visit('inbox');
  await expect(page.getByRole('form')).toHaveCount(2);
  const clicked = await page.evaluateHandle(() => ({
    atShift: new Promise<void>((resolve) => {
      new MutationObserver((_, observer) => {
        if (document.querySelectorAll('.request').length > 1) return;
        observer.disconnect();
        document.querySelector('.request .primary')?.dispatchEvent(new MouseEvent('click', { detail: 1 }));
        resolve();
      }).observe(document.body, { childList: true, subtree: true });
    }),
  }));
  await myelin.api(`sessions/${ids[0]}:abort`, {});
  await clicked.evaluate(({ atShift }) => atShift);
  await button(page, 'Reject').click();
  await expect(page.getByRole('list', { name: 'Recently answered' })).toContainText('Rejected by server');
});

test('a plan is reviewed, and one of its options chosen', async ({ page, myelin, model, visit }) => {
  const id = await myelin.newSession('Planning', 'yolo');
  await myelin.api(`sessions/${id}/profile`, { agent_config: { plan_mode: true } });
  await myelin.turn(id, 'Look around');
  const path = /\/[^\s"`]*plan[^\s"`]*\.md/.exec(model.lastRequest)?.[0];
  await visit(`session?id=${id}`);
  await send(
    page,
    model.script(
      'Propose',
      { calls: [['Write', { path, content: '# Move the cache\n\nIn two steps.' }]] },
      { calls: [['ExitPlanMode', { options: options('Quickly', 'Carefully') }]] },
    ),
  );
  await expect(page.getByRole('form').getByRole('heading')).toHaveText('Move the cache');
  await expect(button(page, 'Plan')).toHaveAttribute('aria-pressed', 'true');
  await button(page, 'Carefully').click();
  await expect(button(page, 'Plan')).toHaveAttribute('aria-pressed', 'false');
  await expect
    .poll(() => JSON.stringify(JSON.parse(model.lastRequest).slice(-2)))
    .toMatch(/"role":"tool".*Carefully/);
});

test('behind a hundred newer sessions, one that waits is still in the inbox and all can be listed', async ({
  page,
  myelin,
  model,
  visit,
}) => {
  await myelin.newSession('Forgotten', 'manual', myelin.folder('attic'));
  await myelin.turn(
    await myelin.newSession('Oldest'),
    model.script('Ask', { calls: [['Bash', { command: 'date' }]] }),
  );
  for (let count = 0; count < 105; count++) await myelin.newSession(`Newer ${count}`);
  await visit('inbox');
  await expect(page.getByRole('form')).toContainText('Oldest');

  const [attic, orchard] = [
    page.getByRole('region', { name: 'attic' }),
    page.getByRole('region', { name: 'orchard' }),
  ];
  await button(attic, 'Show more').click();
  await expect(attic.locator('.nav-link')).toHaveText([/Forgotten/]);
  for (let clicks = 0; clicks < 5; clicks++) await button(orchard, 'Show more').click();
  await expect(orchard.locator('a.nav-link')).toHaveCount(106);
  await expect(button(orchard, 'Show more')).toHaveCount(0);
});
