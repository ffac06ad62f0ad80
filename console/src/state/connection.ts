/** All that a signed-in page holds of the server. */

import { computed, signal } from '@preact/signals';
import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import { Link } from '../api/link';
import type { News } from '../api/messages';
import type { Config, Model } from '../api/resources';
import { providers, server } from '../api/rest';
import { Catalogue } from './catalogue';
import { Inbox } from './inbox';

const RETRY_MS = 2000;

export class Connection {
  readonly catalogue = new Catalogue();
  readonly models = signal<Model[]>();
  readonly config = signal<Config>({});
  private readonly isStale = signal(false);
  private retry?: number;
  private isClosed = false;

  /**
   * The inbox may watch the open session too, with another filter, and a socket has one for each session.
   * A browser opens one socket to a host at a time, so the one that the reader waits for comes first.
   */
  readonly conversationLink = new Link();
  private readonly newsLink = new Link({
    opened: () => void this.refresh(),
    // A page cannot see why a socket was refused, but a request shows a credential that is no longer valid.
    lost: () => void server.whoami().catch(() => undefined),
    heard: (news) => this.hear(news),
  });
  readonly inbox = new Inbox(this.newsLink, this.catalogue);
  readonly isOffline = computed(
    () => this.newsLink.isDown.value || this.conversationLink.isDown.value || this.isStale.value,
  );

  reconnect(): void {
    this.newsLink.connect();
    this.conversationLink.connect();
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.retry);
    this.inbox.close();
    this.newsLink.close();
    this.conversationLink.close();
  }

  async refreshModels(): Promise<void> {
    [this.config.value, this.models.value] = await Promise.all([server.config(), providers.models()]);
  }

  private async refresh(): Promise<void> {
    clearTimeout(this.retry);
    try {
      await Promise.all([this.catalogue.refresh(), this.refreshModels()]);
      this.isStale.value = false;
    } catch {
      this.isStale.value = true;
      if (!this.isClosed) this.retry = setTimeout(() => this.refresh(), RETRY_MS);
    }
  }

  private hear(news: News): void {
    this.catalogue.hear(news);
    if (news.type === 'config') this.refreshModels().catch(() => this.refresh());
    if (news.type === 'session' && news.subtype === 'deleted') this.inbox.forget(news.session.id);
  }
}

export const ConnectionContext = createContext<Connection | undefined>(undefined);

export function useConnection(): Connection {
  const connection = useContext(ConnectionContext);
  if (!connection) throw new Error('a view was drawn outside the signed-in page');
  return connection;
}
