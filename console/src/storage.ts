/** Small values that outlast a reload. Servers under different prefixes of one origin each have their own. */

import { effect, type Signal, signal } from '@preact/signals';

type Area = 'localStorage' | 'sessionStorage';

const scoped = (key: string): string => `myelin:${new URL('.', location.href).pathname}:${key}`;

export function recall(area: Area, key: string): string {
  try {
    return window[area].getItem(scoped(key)) ?? '';
  } catch {
    return '';
  }
}

export function remember(area: Area, key: string, value: string): void {
  try {
    if (value) window[area].setItem(scoped(key), value);
    else window[area].removeItem(scoped(key));
  } catch {
    // A browser may forbid storage, or have none left. The value then lasts as long as the page.
  }
}

export function forgetAll(area: Area): void {
  try {
    for (const key of Object.keys(window[area])) if (key.startsWith(scoped(''))) window[area].removeItem(key);
  } catch {
    // Where storage is forbidden, there is nothing to forget.
  }
}

/** Calls `react` when another tab removes the value. */
export function whenForgotten(key: string, react: () => void): void {
  addEventListener('storage', (event) => event.key === scoped(key) && !event.newValue && react());
}

/** One of `choices`, of which the first is the default. */
export function preference<Choice extends string>(
  key: string,
  choices: readonly [Choice, ...Choice[]],
): Signal<Choice> {
  const stored = recall('localStorage', key);
  const chosen = signal(choices.find((choice) => choice === stored) ?? choices[0]);
  effect(() => remember('localStorage', key, chosen.value === choices[0] ? '' : chosen.value));
  return chosen;
}
