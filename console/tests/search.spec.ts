import { button, chooseFromMenu, conversation, expect, test } from './support/fixtures';
import { Gate } from './support/model';

const TURNS = 64;
const FILLER = 'A line of filler.\n\n'.repeat(30);

test('a hit opens a long session at its place, and the place holds while a reply streams', async ({
  page,
  myelin,
  model,
  visit,
}) => {
  const id = await myelin.newSession('Field notes');
  model.script('Note 13.', { text: `${FILLER}A kingfisher came by.\n\n${FILLER}` });
  for (let turn = 0; turn < TURNS; turn++) await myelin.turn(id, `Note ${turn}.`);
  await myelin.turn(await myelin.newSession('Elsewhere'), '翠鸟 is a kingfisher');

  await visit('inbox');
  await expect(page.getByText('Nothing is waiting')).toBeVisible();
  await page.keyboard.press('/');
  await page.getByRole('searchbox').fill('kingfisher');
  await expect(page.locator('.hit mark')).toHaveText(['kingfisher', 'kingfisher']);
  await page.locator('.hit', { hasText: 'Field notes' }).click();
  const found = conversation(page).getByText('A kingfisher came by.');
  await expect(found).toBeInViewport();
  expect(await page.evaluate(() => [...(CSS.highlights.get('hit') ?? [])].map(String))).toEqual([
    'kingfisher',
  ]);
  await expect(conversation(page).getByText(`Note ${TURNS - 1}.`)).toHaveCount(0);

  const [top, gate] = [(await found.boundingBox())?.y ?? 0, new Gate()];
  await myelin.prompt(id, model.script('Go on', { text: [FILLER, gate.wait, `${FILLER}The end.`] }));
  await expect(button(page, 'Stop')).toBeVisible();
  expect(Math.abs(((await found.boundingBox())?.y ?? 0) - top)).toBeLessThan(2);
  await button(page, 'Go to the latest').click();
  gate.open();
  await expect(conversation(page).getByText('The end.')).toBeInViewport();

  await conversation(page).evaluate((scroller) => scroller.scrollTo(0, 0));
  await expect(conversation(page).getByText('Note 0.')).toBeInViewport();
  await expect(conversation(page).getByText('The end.')).toHaveCount(0);

  await page.goBack();
  await expect(page.getByRole('searchbox')).toHaveValue('kingfisher');
  await page.getByRole('searchbox').fill('翠鸟');
  await expect(page.locator('.hit strong')).toHaveText(['Elsewhere']);
  await page.keyboard.press('ArrowDown');
  await page.keyboard.press('Enter');
  await chooseFromMenu(page, 'Search in this session');
  await page.getByRole('searchbox').fill('kingfisher');
  await expect(page.locator('.hit strong')).toHaveText(['Elsewhere']);
});
