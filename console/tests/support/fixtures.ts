import { test as base, expect, type Locator, type Page } from '@playwright/test';
import { Model } from './model';
import { Myelin } from './myelin';

interface Fixtures {
  /** For `myelin up`, separated by spaces. */
  flags: string;
  hasModel: boolean;
  model: Model;
  myelin: Myelin;
  /** Signs in as a user does, by the address, and goes to a place such as `inbox`. */
  visit(place?: string, token?: string): Promise<void>;
}

export const test = base.extend<Fixtures>({
  flags: ['', { option: true }],
  hasModel: [true, { option: true }],
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern
  model: async ({}, use) => {
    const model = new Model();
    await model.start();
    await use(model);
    model.stop();
  },
  myelin: async ({ flags, hasModel, model }, use) => {
    const myelin = new Myelin(flags.split(' ').filter(Boolean));
    try {
      await myelin.start();
      if (hasModel) await myelin.addModel(model.url);
      await use(myelin);
    } finally {
      // A stream that is still held would keep the engine draining.
      model.stop();
      await myelin.dispose();
    }
  },
  page: async ({ page }, use) => {
    const faults: string[] = [];
    page.on('pageerror', (error) => faults.push(error.stack ?? error.message));
    page.on('console', (message) => {
      if (/Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
    });
    await use(page);
    expect(faults).toEqual([]);
  },
  visit: async ({ page, myelin }, use) => {
    await use(async (place = 'new', token = myelin.token) => {
      await page.goto(`${myelin.url}/#token=${token}`);
      await expect(page.getByRole('heading', { level: 1 })).toBeVisible();
      await page.goto(`${myelin.url}/#/${place}`);
    });
  },
});

export { expect };

export const conversation = (page: Page): Locator => page.getByRole('region', { name: 'Conversation' });
export const messageBox = (page: Page): Locator => page.getByRole('textbox', { name: 'Message' });
export const button = (within: Page | Locator, name: string): Locator =>
  within.getByRole('button', { name, exact: true });

export async function send(page: Page, text: string, key = 'Enter'): Promise<void> {
  await messageBox(page).fill(text);
  await messageBox(page).press(key);
  await expect(messageBox(page)).toHaveValue('');
}

export async function chooseFromMenu(page: Page, item: string): Promise<void> {
  await button(page, 'Session actions').click();
  await button(page, item).click();
}

/** What sticks out of the window, or makes the page's own scrolling areas scroll sideways. */
export const overflowing = (page: Page): Promise<string[]> =>
  page.evaluate(() =>
    [...document.querySelectorAll('html, .scroll, .dock, .top-bar, .toolbar, .request')]
      .filter((box) => box.scrollWidth > box.clientWidth || box.getBoundingClientRect().right > innerWidth)
      .map((box) => box.className || box.tagName),
  );
