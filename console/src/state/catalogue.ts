/** The sessions and workspaces that the page knows of, kept fresh by the server's news. */

import { batch, computed, signal } from '@preact/signals';
import type { News } from '../api/messages';
import type { Session, Workspace } from '../api/resources';
import { folders, sessions } from '../api/rest';
import { baseName } from '../format';
import { drop, type MapSignal, put } from './maps';

const PAGE_SIZE = 100;

export interface Group {
  id: string;
  name: string;
  root: string;
  sessions: Session[];
  /** The server may have sessions that are not listed here. */
  mayHaveMore: boolean;
}

export class Catalogue {
  readonly sessions: MapSignal<Session> = signal(new Map());
  readonly workspaces: MapSignal<Workspace> = signal(new Map());
  readonly isLoaded = signal(false);
  /** For each workspace whose list goes on, the session that it goes on after. Empty if from the start. */
  private readonly cursors: MapSignal<string> = signal(new Map());
  /** For each read under way, the sessions that have had news since it began. It must not undo that. */
  private readonly reads = new Set<Set<string>>();

  /** The most recently used first. */
  readonly groups = computed((): Group[] => {
    const groups = new Map<string, Group>();
    const group = (id: string, root: string): Group => {
      const name = this.workspaces.value.get(id)?.name ?? baseName(root);
      const found = groups.get(id) ?? {
        id,
        name,
        root,
        sessions: [],
        mayHaveMore: this.cursors.value.has(id),
      };
      groups.set(id, found);
      return found;
    };
    const listed = [...this.sessions.value.values()].filter(
      (one) => !one.archived && !one.metadata.model_test,
    );
    for (const session of listed.sort((one, other) => other.updated_at.localeCompare(one.updated_at))) {
      group(session.workspace_id, session.metadata.cwd).sessions.push(session);
    }
    for (const { id, root } of this.workspaces.value.values()) group(id, root);
    return [...groups.values()];
  });

  async refresh(): Promise<void> {
    await this.reading(async (merge) => {
      const [recent, busy, workspaces] = await Promise.all([
        sessions.list({ page_size: PAGE_SIZE }),
        // However old, these may be waiting for a person.
        sessions.list({ busy: true }),
        folders.workspaces(),
      ]);
      batch(() => {
        merge([...recent.items, ...busy.items], 'replace');
        this.workspaces.value = new Map(workspaces.map((workspace) => [workspace.id, workspace]));
        const lastOf = (id: string): string =>
          recent.items.findLast((one) => one.workspace_id === id)?.id ?? '';
        this.cursors.value = new Map(recent.has_more ? workspaces.map(({ id }) => [id, lastOf(id)]) : []);
        this.isLoaded.value = true;
      });
    });
  }

  async loadMore(workspaceId: string): Promise<void> {
    await this.reading(async (merge) => {
      const before_id = this.cursors.peek().get(workspaceId);
      const page = await sessions.list({ workspace_id: workspaceId, before_id, page_size: PAGE_SIZE });
      merge(page.items, 'add');
      const last = page.items.at(-1);
      if (page.has_more && last) put(this.cursors, workspaceId, last.id);
      else drop(this.cursors, workspaceId);
    });
  }

  async load(sessionId: string): Promise<void> {
    await this.reading(async (merge) => merge([await sessions.read(sessionId)], 'add'));
  }

  hear(news: News): void {
    if (news.type === 'session') {
      for (const overtaken of this.reads) overtaken.add(news.session.id);
      if (news.subtype === 'deleted') drop(this.sessions, news.session.id);
      else put(this.sessions, news.session.id, news.session);
    } else if (news.type === 'workspace') {
      if (news.subtype === 'deleted') drop(this.workspaces, news.workspace.id);
      else put(this.workspaces, news.workspace.id, news.workspace);
    }
  }

  private async reading(
    read: (merge: (found: Session[], how: 'add' | 'replace') => void) => Promise<void>,
  ): Promise<void> {
    const overtaken = new Set<string>();
    this.reads.add(overtaken);
    try {
      await read((found, how) => {
        const kept = [...this.sessions.peek()].filter(([id]) => how === 'add' || overtaken.has(id));
        const fresh = found.filter(({ id }) => !overtaken.has(id));
        this.sessions.value = new Map([...kept, ...fresh.map((session) => [session.id, session] as const)]);
      });
    } finally {
      this.reads.delete(overtaken);
    }
  }
}
