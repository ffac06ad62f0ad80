import { locale } from './i18n';

const RELATIVE_UNITS = [
  ['year', 365 * 86_400_000],
  ['month', 30 * 86_400_000],
  ['day', 86_400_000],
  ['hour', 3_600_000],
  ['minute', 60_000],
] as const;

export function ago(time: string | number, now: number): string {
  const elapsed = now - new Date(time).getTime();
  const [unit, size] = RELATIVE_UNITS.find(([, size]) => elapsed >= size) ?? ['second', Infinity];
  const words = new Intl.RelativeTimeFormat(locale.value, { style: 'narrow', numeric: 'auto' });
  return words.format(-Math.floor(elapsed / size), unit);
}

export const dateTime = (time: string | number): string => new Date(time).toLocaleString(locale.value);

export const timeOfDay = (time: number): string => {
  const date = new Date(time);
  return `${date.toTimeString().slice(0, 8)}.${String(date.getMilliseconds()).padStart(3, '0')}`;
};

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** Tokens are counted in K and M in either language. */
const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
export const tokens = (count: number): string => COMPACT.format(count);

export const baseName = (path: string): string => path.split('/').findLast(Boolean) ?? path;

export const relativeTo = (folder: string | undefined, path: string): string =>
  folder && path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path;
