/** An OpenAI-compatible model that plays scripts. The newest prompt that names one chooses it. */

import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { listen } from './loopback';

export const API_KEY = 'scripted-key';

export interface Reply {
  thinking?: string;
  /** Each string is one delta. At a function the stream waits for what it returns. */
  text?: string | Iterable<string | (() => Promise<unknown>)>;
  calls?: [name: string, input: object][];
}

interface Message {
  role: string;
  content: unknown;
}

/** Holds a stream until the test opens it. */
export class Gate {
  open = (): void => undefined;
  private readonly opened = new Promise<void>((resolve) => {
    this.open = resolve;
  });
  readonly wait = (): Promise<void> => this.opened;
}

export class Model {
  url = '';
  /** The messages of the latest request, as JSON. */
  lastRequest = '';
  private readonly scripts = new Map<string, Reply[]>();
  private readonly server = createServer((request, response) => {
    this.answer(request, response).catch(() => response.destroy());
  });
  private callCount = 0;

  async start(): Promise<void> {
    this.url = `${await listen(this.server)}/v1`;
  }

  stop(): void {
    this.server.close().closeAllConnections();
  }

  /** Gives the prompt back, for the test to send. A step that has no reply gets "Done." */
  script(prompt: string, ...replies: Reply[]): string {
    this.scripts.set(prompt, replies);
    return prompt;
  }

  private choose(messages: Message[]): Reply | undefined {
    let step = 0;
    for (const { role, content } of messages.toReversed()) {
      if (role === 'assistant') step++;
      if (role !== 'user') continue;
      const text = JSON.stringify(content);
      const replies = [...this.scripts].find(([prompt]) => text.includes(prompt))?.[1];
      if (replies) return replies[step];
    }
    return undefined;
  }

  private async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { messages } = (await json(request)) as { messages: Message[] };
    if (request.headers.authorization !== `Bearer ${API_KEY}`) {
      response.writeHead(401).end(JSON.stringify({ error: { message: 'That key is not known here' } }));
      return;
    }
    this.lastRequest = JSON.stringify(messages);
    const { thinking, text = [], calls = [] } = this.choose(messages) ?? { text: 'Done.' };
    const send = (delta: object, finish_reason?: string, usage?: object): void => {
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }], usage })}\n\n`);
    };

    response.writeHead(200, { 'Content-Type': 'text/event-stream' });
    if (thinking) send({ reasoning_content: thinking });
    for (const piece of typeof text === 'string' ? [text] : text) {
      if (typeof piece === 'string') send({ content: piece });
      else await piece();
      if (response.destroyed) return;
    }
    for (const [index, [name, input]] of calls.entries()) {
      const call = { name, arguments: JSON.stringify(input) };
      send({ tool_calls: [{ index, id: `call_${++this.callCount}`, type: 'function', function: call }] });
    }
    const usage = { prompt_tokens: Math.ceil(this.lastRequest.length / 4), completion_tokens: 120 };
    send({}, calls.length ? 'tool_calls' : 'stop', usage);
    response.end('data: [DONE]\n\n');
  }
}
