/** Writes a picture of every view, in both themes and sizes, to `test-results/screenshots`. */

import type { Page } from '@playwright/test';
import { button, expect, overflowing, test } from './support/fixtures';
import { tellStory } from './support/story';

const SIZES = { desktop: { width: 1280, height: 860 }, phone: { width: 390, height: 800 } };

async function shoot(page: Page, name: string): Promise<void> {
  await page.waitForTimeout(1000);
  for (const colorScheme of ['light', 'dark'] as const) {
    await page.emulateMedia({ colorScheme });
    const size = page.viewportSize()?.width === SIZES.phone.width ? 'phone' : 'desktop';
    await page.screenshot({
      path: `test-results/screenshots/${size}-${name}-${colorScheme}.png`,
      animations: 'disabled',
    });
  }
  expect.soft(await overflowing(page), name).toEqual([]);
}

for (const [size, viewport] of Object.entries(SIZES)) {
  test.describe(size, () => {
    test.use({ viewport, hasTouch: size === 'phone', hasModel: false, flags: '--debug-endpoints' });

    test('every view', async ({ page, myelin, model, visit }) => {
      const show = async (name: string, place: string, ready: string): Promise<void> => {
        await page.goto(`${myelin.url}/#/${place}`);
        await page.locator(ready).first().waitFor();
        await shoot(page, name);
      };
      await show('sign-in', 'new', '.sign-in');
      await visit();
      await show('first-run', 'new', '.narrow');
      await show('inbox-empty', 'inbox', '.empty h2');
      await myelin.addModel(model.url, 'local-coder', 16_000);
      const { asking, busy, finished, waiting } = await tellStory(myelin, model);

      await show('new', 'new', '.composer');
      await show('approval', `session?id=${waiting}`, '.request');
      await show('question', `session?id=${asking}`, 'fieldset');
      await show('subagent', `session?id=${busy}&agent=agent-0`, '.reply');
      await show('busy', `session?id=${busy}`, '.queued');
      await show('finished', `session?id=${finished}`, '.code-block');
      await button(page, 'Session actions').click();
      await shoot(page, 'menu');
      await button(page, 'Rename').click();
      await shoot(page, 'rename');
      await page.keyboard.press('Escape');
      await show('timeline', `session?id=${finished}&inspect=timeline`, '.chart');
      await page.getByRole('link', { name: 'Events' }).click();
      await page.locator('.event button').nth(3).click();
      await shoot(page, 'events');
      await page.getByRole('link', { name: 'Channels' }).click();
      await button(page, 'Call').click();
      await shoot(page, 'channels');
      await show('inbox', 'inbox', '.request');
      await show('search', 'search?words=delay', '.hit');
      await show('archive', 'archive', '.two-lines');
      await show('settings', 'settings', '.facts');
      await page.getByLabel('Language').selectOption('zh');
      await show('chinese', `session?id=${waiting}`, '.request');
      await page.evaluate(() => dispatchEvent(new Event('offline')));
      await page.context().setOffline(true);
      if (size === 'phone') await button(page, '菜单').click();
      await shoot(page, 'offline');
    });
  });
}
