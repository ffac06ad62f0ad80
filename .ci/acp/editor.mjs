// Plays the editor: one `myelin acp` process, driven through the official SDK.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Readable, Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import * as acp from '@agentclientprotocol/sdk';

export async function until(what, probe) {
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; await sleep(10)) {
    if (probe()) return;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** Gives `use` an initialized editor, and then waits for the agent to leave by itself. */
export async function withEditor({ binary, env, cwd }, use) {
  const child = spawn(binary, ['acp'], { env, stdio: ['pipe', 'pipe', 'inherit'] });
  const exited = once(child, 'exit');
  const editor = new Editor(cwd);
  try {
    return await acp
      .client({ name: 'check' })
      .onNotification('session/update', ({ params }) => editor.updates.push(params.update))
      .onRequest('session/request_permission', async ({ params }) => {
        editor.asked.push(params);
        return { outcome: await editor.decide(params) };
      })
      .connectWith(
        acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)),
        async (agent) => {
          editor.agent = agent;
          editor.hello = await agent.request('initialize', { protocolVersion: 1, clientCapabilities: {} });
          return await use(editor);
        },
      );
  } finally {
    child.stdin.end();
    await exited;
  }
}

class Editor {
  updates = [];
  asked = [];

  constructor(cwd) {
    this.cwd = cwd;
    this.choose((option) => option.kind === 'allow_once');
  }

  choose(wanted) {
    this.decide = ({ options }) => ({ outcome: 'selected', optionId: options.find(wanted).optionId });
  }

  async open(mcpServers = []) {
    const opened = await this.agent.request('session/new', { cwd: this.cwd, mcpServers });
    this.sessionId = opened.sessionId;
    return opened;
  }

  /** A request about the session that was opened last. */
  call(method, params) {
    return this.agent.request(method, { sessionId: this.sessionId, ...params });
  }

  async prompt(...blocks) {
    const prompt = blocks.map((block) => (typeof block === 'string' ? { type: 'text', text: block } : block));
    return (await this.call('session/prompt', { prompt })).stopReason;
  }

  cancel() {
    return this.agent.notify('session/cancel', { sessionId: this.sessionId });
  }

  all(kind) {
    return this.updates.filter((update) => update.sessionUpdate === kind);
  }

  text(kind = 'agent_message_chunk') {
    return this.all(kind).reduce((text, update) => text + update.content.text, '');
  }

  /** Each tool call as it stands after its updates. */
  calls() {
    const updates = this.all('tool_call_update');
    const updated = (call) => updates.filter((update) => update.toolCallId === call.toolCallId);
    return this.all('tool_call').map((call) => Object.assign({}, call, ...updated(call)));
  }
}
