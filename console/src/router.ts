/** The console's places. They live in the URL's fragment, which works under any prefix. */

import { signal } from '@preact/signals';
import { queryString } from './api/http';
import { MAIN_AGENT } from './api/messages';

export const INSPECTOR_TABS = ['timeline', 'events', 'channels'] as const;
export type InspectorTab = (typeof INSPECTOR_TABS)[number];

/** Where a search found something. */
export interface Spot {
  turn: number;
  step?: string;
  words: string;
}

export type Route =
  | { view: 'new'; folder?: string }
  | { view: 'session'; id: string; agent?: string; inspect?: InspectorTab; spot?: Spot }
  | { view: 'search'; words?: string; session?: string }
  | { view: 'inbox' | 'archive' | 'settings' };

function parse(fragment: string): Route {
  const [, view, query] = /^#\/(\w*)\??(.*)$/.exec(fragment) ?? [];
  const parameters = new URLSearchParams(query);
  const read = (name: string): string | undefined => parameters.get(name) || undefined;
  switch (view) {
    case 'session': {
      const turn = Number(read('turn'));
      return {
        view,
        id: read('id') ?? '',
        agent: read('agent'),
        inspect: INSPECTOR_TABS.find((tab) => tab === read('inspect')),
        spot: Number.isInteger(turn) ? { turn, step: read('step'), words: read('words') ?? '' } : undefined,
      };
    }
    case 'search':
      return { view, words: read('words'), session: read('session') };
    case 'inbox':
    case 'archive':
    case 'settings':
      return { view };
    default:
      return { view: 'new', folder: read('folder') };
  }
}

export function href(to: Route): string {
  if (to.view === 'session') {
    const { id, agent, inspect, spot } = to;
    return `#/session${queryString({ id, agent: agent === MAIN_AGENT ? undefined : agent, inspect, ...spot })}`;
  }
  const { view, ...query } = to;
  return `#/${view}${queryString(query)}`;
}

export const route = signal(parse(location.hash));

addEventListener('hashchange', () => {
  route.value = parse(location.hash);
});

export function go(to: Route): void {
  location.hash = href(to);
}

/** Goes to where `work` leads, unless the user has gone elsewhere meanwhile. */
export async function goAfter(work: () => Promise<Route>): Promise<void> {
  const from = location.hash;
  const to = await work();
  if (location.hash === from) go(to);
}

/** Leaves no entry in the browser's history. */
export function replace(to: Route): void {
  history.replaceState(null, '', href(to));
  route.value = to;
}
