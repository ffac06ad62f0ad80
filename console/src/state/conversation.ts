/** One agent of an open session: its history, joined exactly to the live stream. */

import { batch, signal } from '@preact/signals';
import { Code, hasCode, messageOf } from '../api/http';
import type { Link } from '../api/link';
import type { AgentState, SessionMessage, SessionState } from '../api/messages';
import { sessions } from '../api/rest';
import { Timeline } from './timeline';

const FIRST_PAGE_TURNS = 20;
const RETRY_MS = 2000;

export class Conversation {
  readonly timeline = signal<Timeline>();
  readonly session = signal<SessionState>();
  readonly agent = signal<AgentState>();
  readonly isMissing = signal(false);
  /** Why the history could not be read. It is being tried again. */
  readonly obstacle = signal('');
  /** Rises with each message that may stand for a stored event. */
  readonly changes = signal(0);
  /** What has arrived since joining, while the history is being read. */
  private backlog?: SessionMessage[];
  private unwatch?: () => void;
  private retry?: number;

  constructor(
    private readonly link: Link,
    readonly sessionId: string,
    readonly agentId: string,
  ) {}

  open(): void {
    this.unwatch = this.link.watch(this.sessionId, {
      isEager: true,
      joined: () => void this.readHistory(),
      received: (message) => (this.backlog ? this.backlog.push(message) : this.apply(message)),
      missing: () => {
        this.isMissing.value = true;
      },
    });
  }

  close(): void {
    clearTimeout(this.retry);
    this.unwatch?.();
    this.backlog = undefined;
  }

  /** Reads the `count` turns that start at `first`. */
  async readTurns(first: number, count: number): Promise<void> {
    const timeline = this.timeline.peek();
    if (!timeline) return;
    const before_turn = first + count < timeline.turnCount.peek() ? `t${first + count}` : undefined;
    const query = { agent_id: this.agentId, page_size: count, before_turn };
    timeline.backfill(await sessions.history(this.sessionId, query));
    // A reconnect starts a new timeline, which lacks them too.
    if (timeline !== this.timeline.peek()) await this.readTurns(first, count);
  }

  /**
   * The history is read after the join, so it is no older than the stream's start. Each message replaces its
   * entity, so playing the stream over the history ends in the same state however the two overlap.
   */
  private async readHistory(): Promise<void> {
    const backlog: SessionMessage[] = [];
    this.backlog = backlog;
    try {
      const page = await sessions.history(this.sessionId, {
        agent_id: this.agentId,
        page_size: FIRST_PAGE_TURNS,
      });
      if (this.backlog !== backlog) return;
      this.backlog = undefined;
      batch(() => {
        this.timeline.value = new Timeline();
        for (const message of [...page, ...backlog]) this.apply(message);
        this.obstacle.value = '';
      });
    } catch (error) {
      if (this.backlog !== backlog) return;
      this.close();
      this.obstacle.value = messageOf(error);
      if (hasCode(error, Code.noSuchSession)) this.isMissing.value = true;
      else this.retry = setTimeout(() => this.open(), RETRY_MS);
    }
  }

  private apply(message: SessionMessage): void {
    if (!message.type.includes('.') || message.type === 'session.state') this.changes.value++;
    if (message.type === 'session.state') this.session.value = message;
    else if (message.agent_id !== this.agentId) return;
    else if (message.type === 'agent.state') this.agent.value = message;
    else this.timeline.peek()?.apply(message);
  }
}
