import { effect, signal } from '@preact/signals';
import { locale } from '../i18n';
import { preference } from '../storage';

export const THEMES = ['system', 'light', 'dark'] as const;
export const theme = preference('theme', THEMES);

/** The time, for words such as "5 minutes ago". */
export const now = signal(Date.now());

export function startAppearance(): void {
  effect(() => {
    document.documentElement.dataset.theme = theme.value;
    document.documentElement.lang = locale.value;
  });
  setInterval(() => {
    now.value = Date.now();
  }, 30_000);
}
