/** A v3 socket that reconnects by itself, and then subscribes again. */

import { batch, signal } from '@preact/signals';
import { Code, token } from './http';
import type { Control, News, SessionMessage } from './messages';

/** Messages are handed over in batches, so that a fast stream costs one render a frame at most. */
const BATCH_MS = 16;
/** A page cannot see the server's pings, so it asks for a sign of life itself. */
const HEARTBEAT_MS = 10_000;
const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 8000;

export interface Watcher {
  omit?: SessionMessage['type'][];
  /** Is told of a join at once, and not in one batch with the state that follows. */
  isEager?: boolean;
  /** The session's present state follows, and after it every change. This comes again after a reconnect. */
  joined(): void;
  received(message: SessionMessage): void;
  missing?(): void;
}

interface Listener {
  opened?(): void;
  lost?(): void;
  heard?(news: News): void;
}

interface Subscription {
  watcher: Watcher;
  /** The id of the request that has no answer yet. What comes before that answer is not for this watcher. */
  awaiting?: number;
}

type Frame = Control | News | SessionMessage;

export class Link {
  readonly isDown = signal(false);
  private readonly subscriptions = new Map<string, Subscription>();
  private readonly life = new AbortController();
  private socket?: WebSocket;
  private unread: Frame[] = [];
  private lastId = 0;
  private retryMs = FIRST_RETRY_MS;
  private retry?: number;
  private isSilent = false;

  constructor(private readonly listener: Listener = {}) {
    const { signal } = this.life;
    const heartbeat = setInterval(() => this.checkPulse(), HEARTBEAT_MS);
    signal.addEventListener('abort', () => clearInterval(heartbeat));
    addEventListener('offline', () => this.lose(), { signal });
    addEventListener('online', () => this.connect(), { signal });
    document.addEventListener('visibilitychange', () => document.hidden || this.connect(), { signal });
    this.connect();
  }

  /** A session has one watcher at a time. Gives the function that ends the subscription. */
  watch(sessionId: string, watcher: Watcher): () => void {
    const subscription: Subscription = { watcher };
    this.subscriptions.set(sessionId, subscription);
    this.subscribe(sessionId, subscription);
    return () => {
      if (this.subscriptions.get(sessionId) !== subscription) return;
      this.subscriptions.delete(sessionId);
      this.send({ type: 'unsubscribe', session_id: sessionId });
    };
  }

  /** Does nothing while there is a socket. */
  connect(): void {
    if (this.socket || this.life.signal.aborted) return;
    clearTimeout(this.retry);
    const url = new URL('api/v3/ws', location.href);
    url.protocol = url.protocol.replace('http', 'ws');
    const socket = new WebSocket(url, token.peek() ? `kimi-code.bearer.${token.peek()}` : []);
    socket.onclose = () => this.lose();
    socket.onmessage = (event: MessageEvent<string>) => {
      this.isSilent = false;
      const frame: Frame = JSON.parse(event.data);
      const isFirst = this.unread.push(frame) === 1;
      if (this.isAwaited(frame)) this.flush();
      else if (isFirst) setTimeout(() => this.flush(), BATCH_MS);
    };
    this.socket = socket;
    this.isSilent = false;
  }

  close(): void {
    this.life.abort();
    this.hangUp();
  }

  private hangUp(): void {
    clearTimeout(this.retry);
    this.unread = [];
    if (!this.socket) return;
    this.socket.onclose = null;
    this.socket.onmessage = null;
    this.socket.close();
    this.socket = undefined;
  }

  private lose(): void {
    this.hangUp();
    this.isDown.value = true;
    this.retry = setTimeout(() => this.connect(), this.retryMs * (0.5 + Math.random()));
    this.retryMs = Math.min(this.retryMs * 2, LAST_RETRY_MS);
    this.listener.lost?.();
  }

  private checkPulse(): void {
    if (!this.socket) return;
    if (this.isSilent) {
      this.lose();
      return;
    }
    this.isSilent = true;
    this.send({ type: 'unsubscribe', session_id: 'heartbeat' });
  }

  private send(request: { type: 'subscribe' | 'unsubscribe'; session_id: string; omit?: string[] }): number {
    const id = ++this.lastId;
    if (this.socket?.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify({ ...request, id }));
    return id;
  }

  private subscribe(sessionId: string, subscription: Subscription): void {
    const { omit } = subscription.watcher;
    subscription.awaiting = this.send({ type: 'subscribe', session_id: sessionId, omit });
  }

  /** Whether a request waits for this frame. */
  private isAwaited(frame: Frame): boolean {
    if (frame.type !== 'ack') return frame.type === 'hello';
    return [...this.subscriptions.values()].some((one) => one.awaiting === frame.id && one.watcher.isEager);
  }

  private flush(): void {
    batch(() => {
      for (const frame of this.unread.splice(0)) this.take(frame);
    });
  }

  private take(frame: Frame): void {
    if ('session_id' in frame) {
      const subscription = this.subscriptions.get(frame.session_id);
      if (subscription?.awaiting === undefined) subscription?.watcher.received(frame);
      return;
    }
    switch (frame.type) {
      case 'hello':
        this.retryMs = FIRST_RETRY_MS;
        this.isDown.value = false;
        for (const [sessionId, subscription] of this.subscriptions) this.subscribe(sessionId, subscription);
        this.listener.opened?.();
        break;
      case 'ack':
        this.acknowledge(frame.id, frame.code);
        break;
      case 'error':
        // It announces a close or a deletion, and each of those is also seen by itself.
        break;
      default:
        this.listener.heard?.(frame);
    }
  }

  private acknowledge(id: number, code: number): void {
    const [sessionId, subscription] =
      [...this.subscriptions].find(([, { awaiting }]) => awaiting === id) ?? [];
    if (!sessionId || !subscription) return;
    if (code === 0) {
      subscription.awaiting = undefined;
      subscription.watcher.joined();
    } else if (code === Code.noSuchSession) {
      subscription.watcher.missing?.();
    } else {
      // The engine is away, or the connection has all the subscriptions that it may.
      setTimeout(() => {
        const isWanted = this.subscriptions.get(sessionId)?.awaiting === id;
        if (isWanted) this.subscribe(sessionId, subscription);
      }, LAST_RETRY_MS / 4);
    }
  }
}
