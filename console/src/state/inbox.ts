/** The approvals and questions of all sessions. It watches only the sessions that have one waiting. */

import { computed, effect, signal } from '@preact/signals';
import type { Link, Watcher } from '../api/link';
import type { Interaction, SessionMessage } from '../api/messages';
import type { Catalogue } from './catalogue';
import { drop, dropWhere, type MapSignal, put } from './maps';

const MAX_SETTLED = 30;

const UNWANTED: Watcher['omit'] = [
  'turn',
  'user',
  'step',
  'assistant',
  'assistant.delta',
  'thinking',
  'thinking.delta',
  'tool_call.delta',
  'tool.progress',
  'task',
  'todo',
  'system',
  'agent.state',
  'session.state',
];

export const keyOf = (asked: Interaction): string => `${asked.session_id}/${asked.interaction_id}`;

/** A request lacks some arguments of its call, such as whether an edit replaces every match. */
export type Waiting = Interaction & { input?: unknown };

export class Inbox {
  private readonly pending: MapSignal<Waiting> = signal(new Map());
  private readonly watched = new Map<string, () => void>();
  /** The longest wait first. */
  readonly waiting = computed(() =>
    [...this.pending.value.values()].sort((one, other) => one.timestamp - other.timestamp),
  );
  /** Those that this page saw end, the latest first. */
  readonly settled = signal<Interaction[]>([]);
  readonly close: () => void;

  constructor(
    private readonly link: Link,
    catalogue: Catalogue,
  ) {
    this.close = effect(() => {
      const asking = [...catalogue.sessions.value.values()].filter(
        (one) => one.pending_interaction !== 'none',
      );
      // A session's news can overtake the message that says who answered, so that is waited for.
      const unsettled = this.waiting.value.map((asked) => asked.session_id);
      this.watchOnly(new Set([...asking.map((session) => session.id), ...unsettled]));
    });
  }

  forget(sessionId: string): void {
    dropWhere(this.pending, (asked) => asked.session_id === sessionId);
  }

  private watchOnly(wanted: Set<string>): void {
    for (const [sessionId, unwatch] of this.watched) {
      if (wanted.has(sessionId)) continue;
      unwatch();
      this.watched.delete(sessionId);
    }
    for (const sessionId of wanted) {
      if (this.watched.has(sessionId)) continue;
      const inputs = new Map<string, unknown>();
      const unwatch = this.link.watch(sessionId, {
        omit: UNWANTED,
        joined: () => this.forget(sessionId),
        missing: () => this.forget(sessionId),
        received: (message) => this.receive(message, inputs),
      });
      this.watched.set(sessionId, unwatch);
    }
  }

  /** A call comes before its request, live and on joining. */
  private receive(message: SessionMessage, inputs: Map<string, unknown>): void {
    if (message.type !== 'interaction' && message.type !== 'tool_call') return;
    const call = `${message.agent_id}/${message.tool_call_id}`;
    if (message.type === 'interaction') this.take({ ...message, input: inputs.get(call) });
    else if (message.status === 'running') inputs.set(call, message.input);
    else inputs.delete(call);
  }

  private take(asked: Waiting): void {
    if (asked.status === 'pending') {
      put(this.pending, keyOf(asked), asked);
    } else if (this.pending.peek().has(keyOf(asked))) {
      drop(this.pending, keyOf(asked));
      this.settled.value = [asked, ...this.settled.peek()].slice(0, MAX_SETTLED);
    }
  }
}
