import { button, expect, test } from './support/fixtures';

test('the inspector shows where the time went, and the log as it grows', async ({
  page,
  myelin,
  model,
  visit,
}) => {
  const id = await myelin.newSession('Timed', 'yolo');
  await myelin.turn(id, model.script('Wait a little', { calls: [['Bash', { command: 'sleep 0.2' }]] }));
  await visit(`session?id=${id}`);
  await page.getByRole('link', { name: 'Inspect' }).click();
  const chart = page.getByRole('region', { name: 'Turn 1' });
  await expect(chart.locator('.lane')).toContainText(['Model', 'Bash sleep 0.2', 'Model']);
  await expect(chart).toContainText(/Tools \d/);
  await expect(page.getByRole('link', { name: 'Channels' })).toHaveCount(0);

  await page.getByRole('link', { name: 'Events' }).click();
  await page.getByRole('searchbox').fill('prompt_submitted');
  await expect(page.locator('.event')).toHaveCount(1);
  await myelin.turn(id, 'A later prompt');
  await expect(page.locator('.event')).toHaveCount(2);
  await page.locator('.event button').last().click();
  await expect(page.locator('.event pre')).toContainText('"text": "A later prompt"');
});

test.describe('with debug endpoints', () => {
  test.use({ flags: '--debug-endpoints' });

  test('any channel can be called', async ({ page, myelin, visit }) => {
    await visit(`session?id=${await myelin.newSession('Before')}&inspect=channels`);
    await page.getByLabel('Service').selectOption('SessionService');
    await page.getByLabel('Method').selectOption('UpdateSession');
    await page.getByLabel('Argument').fill('{"title": ');
    await button(page, 'Call').click();
    await expect(page.getByRole('alert')).toContainText('JSON');
    await page.getByLabel('Argument').fill('{"title": "After"}');
    await button(page, 'Call').click();
    await expect(page.getByRole('region', { name: 'Result' })).toContainText('"title": "After"');
    await expect(page.getByRole('heading', { level: 1 })).toHaveText('After');
  });
});
