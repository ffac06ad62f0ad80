import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { defineConfig } from '@playwright/test';

const onPath = (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, 'chromium'));

export default defineConfig({
  testDir: 'tests',
  // These only end a test that has failed. They are long because the machine may be busy.
  timeout: 180_000,
  expect: { timeout: 45_000 },
  workers: 1,
  forbidOnly: true,
  reporter: 'list',
  use: {
    actionTimeout: 45_000,
    locale: 'en-GB',
    viewport: { width: 1280, height: 800 },
    // Without either, Playwright uses the browser that it has downloaded.
    launchOptions: { executablePath: process.env.CHROMIUM ?? onPath.find(existsSync) },
  },
  projects: [
    { name: 'tests', testMatch: '*.spec.ts' },
    { name: 'screenshots', testMatch: 'screenshots.ts', timeout: 900_000 },
    { name: 'measure', testMatch: 'measure.ts', timeout: 1_800_000 },
  ],
});
