import { readFileSync } from 'node:fs';
import { button, conversation, expect, messageBox, test } from './support/fixtures';
import { API_KEY } from './support/model';

test.describe('with no model', () => {
  test.use({ hasModel: false });

  test('the first run takes the token from the address, and keeps only a model that answers', async ({
    page,
    myelin,
    model,
  }) => {
    await page.goto(`${myelin.url}/#token=${myelin.token}`);
    await expect(page.getByText('Welcome to Myelin')).toBeVisible();
    expect(page.url()).not.toContain(myelin.token);

    await page.getByLabel('Base URL').fill(model.url);
    await page.getByLabel('API key').fill('wrong');
    await page.getByLabel('Model name').fill('small-coder');
    await button(page, 'Test and add').click();
    await expect(page.getByRole('alert')).toContainText('That key is not known here');
    expect(await myelin.api('providers')).toEqual({ items: [] });

    await page.getByLabel('API key').fill(API_KEY);
    await button(page, 'Test and add').click();
    await expect(page.getByText('small-coder answered')).toBeVisible();
    expect(await myelin.api('sessions?include_archive=true')).toMatchObject({ items: [] });
    expect(await myelin.api('workspaces')).toEqual({ items: [] });

    await page.getByLabel('Folder').fill(`${myelin.project}/missing`);
    await messageBox(page).fill(model.script('Say hello', { text: 'Hello there.' }));
    await messageBox(page).press('Enter');
    await expect(page.getByRole('alert')).toContainText('missing');
    await page.getByLabel('Folder').fill(myelin.project);
    await messageBox(page).press('Enter');
    await expect(conversation(page)).toContainText('Hello there.');
    await expect(page.getByRole('region', { name: 'orchard' })).toContainText('Say hello');

    await page.reload();
    await expect(conversation(page)).toContainText('Hello there.');
  });
});

test('a wrong token, a revoked one and signing out each lead to the sign-in form', async ({
  page,
  myelin,
}) => {
  const token = await myelin.command('token', 'create', 'guest', '--role=operator');
  const signIn = async (credential: string): Promise<void> => {
    await page.getByLabel('Token or password').fill(credential);
    await button(page, 'Sign in').click();
  };
  await page.goto(myelin.url);
  await signIn('not-the-token');
  await expect(page.getByRole('alert')).toContainText('did not accept');
  await signIn(token);
  await expect(page.getByRole('link', { name: 'Settings' })).toContainText('guest');

  await myelin.command('token', 'revoke', 'guest');
  await expect(page.getByRole('alert')).toContainText('revoked');
  await signIn(myelin.token);
  await page.getByRole('link', { name: 'Settings' }).waitFor();
  const otherTab = await page.context().newPage();
  await otherTab.goto(myelin.url);
  await messageBox(otherTab).fill('a private draft');
  await page.getByRole('link', { name: 'Settings' }).click();
  await button(page, 'Sign out').click();
  await expect(page.getByLabel('Token or password')).toBeVisible();
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain(myelin.token);
  await expect(otherTab.getByLabel('Token or password')).toBeVisible();
  expect(await otherTab.evaluate(() => JSON.stringify(sessionStorage))).not.toContain('private');
});

test('a viewer follows a session, and is offered nothing that changes it', async ({
  page,
  myelin,
  model,
  visit,
}) => {
  const id = await myelin.newSession('Watched');
  await visit(`session?id=${id}`, await myelin.command('token', 'create', 'audience', '--role=viewer'));
  await expect(page.getByText('can read this session, but not change it')).toBeVisible();
  await myelin.turn(id, model.script('Make a file', { calls: [['Bash', { command: 'touch made' }]] }));

  await expect(page.getByRole('form')).toContainText('touch made');
  await expect(page.getByRole('form').getByRole('button')).toHaveCount(0);
  await expect(messageBox(page)).toHaveCount(0);
  await expect(page.getByRole('link', { name: 'New session' })).toHaveCount(0);
  await button(page, 'Session actions').click();
  await expect(page.locator('.panel button')).toHaveText(['Search in this session', 'Export']);
  const download = page.waitForEvent('download');
  await button(page, 'Export').click();
  expect(readFileSync(await (await download).path(), 'latin1')).toMatch(/^PK.*session\.json/s);
});

test('the language and the theme are chosen once', async ({ page, visit }) => {
  await visit('settings');
  await page.getByLabel('Theme').selectOption('dark');
  await page.getByLabel('Language').selectOption('zh');
  await page.reload();
  await expect(page.getByRole('heading', { level: 1 })).toHaveText('设置');
  await expect(page.locator('html')).toHaveAttribute('lang', 'zh-CN');
  await expect(page.locator('body')).toHaveCSS('background-color', 'rgb(21, 24, 27)');
});
