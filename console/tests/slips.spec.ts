/** What a slip of the hand, or a card that hides something, must not cause. */

import { button, chooseFromMenu, conversation, expect, messageBox, send, test } from './support/fixtures';
import { Gate } from './support/model';

test('a sentence that misses the composer approves nothing', async ({ page, myelin, model, visit }) => {
  const id = await myelin.newSession('Careless');
  await myelin.turn(id, model.script('Tidy up', { calls: [['Bash', { command: 'touch ran' }]] }));
  await visit(`session?id=${id}`);
  await expect(page.getByRole('form')).toBeVisible();
  await conversation(page).click();
  await page.keyboard.type('thi');
  await expect(page.getByRole('heading', { level: 1 })).toHaveText('Inbox');
  await page.keyboard.type('s was a', { delay: 50 });
  // In one task, so that a busy machine cannot put a pause between the keys.
  await page.evaluate(() => {
    for (const key of ' jars task')
      document.activeElement?.dispatchEvent(new KeyboardEvent('keydown', { key, bubbles: true }));
  });
  await expect(page.getByRole('form')).toBeFocused();
  await button(page, 'Reject').click();
  await expect(page.locator('.verdict')).toHaveText('Rejected by server');
});

test('an approval shows all that will happen', async ({ page, myelin, model, visit }) => {
  myelin.write('list', 'old\nold\n');
  const id = await myelin.newSession('Thorough');
  const prompt = model.script(
    'Change things',
    { calls: [['Edit', { path: 'list', old_string: 'old\n', new_string: 'old', replace_all: true }]] },
    { calls: [['Write', { path: 'list', content: `${'filler\n'.repeat(60)}the catch\n` }]] },
    { calls: [['Write', { path: 'list', content: 'more', mode: 'append' }]] },
    { calls: [['Bash', { command: `echo fine${'\n'.repeat(80)}touch hid\u{e0041}den` }]] },
  );
  await myelin.turn(id, prompt);
  await visit(`session?id=${id}`);
  const [request, reject] = [page.getByRole('form'), () => button(page, 'Reject').click()];
  await expect(request).toContainText('Replaces every match');
  await expect(request.locator('del')).toHaveCount(1);
  await expect(request).not.toContainText('More below');
  await reject();
  await expect(request).toContainText('Replaces the whole file');
  await expect(request.locator('ins').last()).toHaveText('the catch');
  await reject();
  await expect(request).toContainText('Adds to the end');
  await reject();
  await expect(request).toContainText('hid\\u{e0041}den');
  await expect(request.getByText('More below')).toBeInViewport();
  await request.locator('.request-body').evaluate((body) => body.scrollTo(0, body.scrollHeight));
  await expect(request).not.toContainText('More below');
});

test('a double click on Send does not stop the turn', async ({ page, myelin, model, visit }) => {
  const gate = new Gate();
  await visit(`session?id=${await myelin.newSession('Hasty')}`);
  await messageBox(page).fill(model.script('Go on', { text: ['Going', gate.wait, ' and gone.'] }));
  await button(page, 'Send').click();
  await expect(conversation(page)).toContainText('Going');
  await expect(messageBox(page)).toHaveValue('');
  await button(page, 'Stop').hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await send(page, 'Then rest');
  await expect(page.locator('.queued')).toContainText('Then rest');
  gate.open();
  await expect(conversation(page)).toContainText('Going and gone.');
});

test("an undo gives the prompt back, past a task's turn", async ({ page, myelin, model, visit }) => {
  const input = {
    command: 'until [ -e go ]; do sleep 0.1; done',
    description: 'Wait',
    run_in_background: true,
  };
  await visit(`session?id=${await myelin.newSession('Regret', 'yolo')}`);
  await send(page, model.script('Start a task', { calls: [['Bash', input]] }));
  await expect(conversation(page).locator('footer')).toHaveCount(1);
  myelin.write('go', '');
  await expect(conversation(page).locator('footer')).toHaveCount(2);
  await chooseFromMenu(page, 'Undo the last turn');
  await button(page, 'Undo').click();
  await expect(messageBox(page)).toHaveValue('Start a task');
});

test('a view takes keys from the moment that it appears', async ({ page, myelin, model, visit }) => {
  const id = await myelin.newSession('Quick hands');
  await myelin.turn(id, model.script('Begin', { calls: [['Bash', { command: 'echo yes > quick' }]] }));
  await visit('settings');
  await expect(page).toHaveTitle(/^\(1\)/);
  // An observer runs before the next paint, which is the earliest that a key can come.
  const isFocusedOnArrival = (place: string, selector: string, key = ''): Promise<boolean> =>
    page.evaluate(
      ([place, selector, key]) =>
        new Promise<boolean>((resolve) => {
          new MutationObserver((_, observer) => {
            const element = document.querySelector(selector);
            if (!element) return;
            observer.disconnect();
            if (key) document.dispatchEvent(new KeyboardEvent('keydown', { key }));
            resolve(document.activeElement === element);
          }).observe(document.body, { childList: true, subtree: true });
          location.hash = `#/${place}`;
        }),
      [place, selector, key] as const,
    );
  expect(await isFocusedOnArrival('inbox', '.request', 'j')).toBe(true);
  expect(await isFocusedOnArrival('search', 'main [type=search]')).toBe(true);
});
