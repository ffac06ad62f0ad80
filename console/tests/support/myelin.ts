/** A real `myelin up` in a home of its own. */

import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { API_KEY } from './model';

const BINARY = resolve(process.env.MYELIN_BIN ?? '../target/debug/myelin');
/** Tests the console in this folder in place of the one in the binary. */
const ASSETS = process.env.CONSOLE_ASSETS ? [`--web-assets=${resolve(process.env.CONSOLE_ASSETS)}`] : [];

async function end(child?: ChildProcess): Promise<void> {
  if (child?.exitCode === null && child.kill()) await once(child, 'exit');
}

export class Myelin {
  url = '';
  token = '';
  private readonly root = realpathSync(mkdtempSync(join(tmpdir(), 'myelin-')));
  readonly project = this.folder('orchard');
  private readonly home = join(this.root, 'state');
  /** Nothing else is passed on, so that no key or proxy of the machine's can lead a model call elsewhere. */
  private readonly env = {
    PATH: process.env.PATH,
    HOME: this.folder('user'),
    TMPDIR: this.folder('tmp'),
    MYELIN_HOME: this.home,
    MYELIN_RELAY_TOKEN: randomUUID(),
  };
  private process?: ChildProcess;
  private relay?: ChildProcess;

  constructor(private readonly flags: string[]) {}

  folder(name: string): string {
    mkdirSync(join(this.root, name), { recursive: true });
    return join(this.root, name);
  }

  write(path: string, text: string): void {
    mkdirSync(dirname(join(this.project, path)), { recursive: true });
    writeFileSync(join(this.project, path), text);
  }

  read(path: string): string {
    return readFileSync(join(this.project, path), 'utf8');
  }

  /** Started again, it takes the port that it had. */
  async start(): Promise<void> {
    const port = this.url ? new URL(this.url).port : 0;
    [this.process, this.url] = await this.launch([
      'up',
      '--no-open',
      `--port=${port}`,
      ...ASSETS,
      ...this.flags,
    ]);
    this.token = readFileSync(join(this.home, 'server.token'), 'utf8').trim();
  }

  async stop(): Promise<void> {
    await end(this.process);
  }

  /** Starts a relay that puts devices under a path, restarts the server behind it, and gives the link. */
  async moveBehindRelay(): Promise<string> {
    const [relay, address] = await this.launch(['relay', '--listen=127.0.0.1:0', '--single-owner']);
    this.relay = relay;
    await this.stop();
    this.flags.push(`--relay=${address}`);
    await this.start();
    return (await this.api<{ url: string }>('remote-control', { enabled: true })).url;
  }

  async dispose(): Promise<void> {
    await this.stop();
    await end(this.relay);
    rmSync(this.root, { recursive: true, force: true });
  }

  /** Gives the process once it has printed its address. */
  private launch(words: string[]): Promise<[ChildProcess, string]> {
    const child = spawn(BINARY, words, { env: this.env, stdio: ['ignore', 'pipe', 'pipe'] });
    let printed = '';
    return new Promise((isReady, reject) => {
      const read = (text: Buffer): void => {
        printed += text;
        const url = /(?:Address|listening on) +(http\S+)\n/.exec(printed)?.[1];
        if (url) isReady([child, url]);
      };
      child.stdout.on('data', read);
      child.stderr.on('data', read);
      child.on('error', reject).on('close', () => reject(new Error(`myelin ${words[0]} ended: ${printed}`)));
    });
  }

  /** `up` starts another. */
  killEngine(): void {
    const threads = `/proc/${this.process?.pid}/task`;
    const children = readdirSync(threads).flatMap(
      (id) => readFileSync(`${threads}/${id}/children`, 'utf8').match(/\d+/g) ?? [],
    );
    const engine = children.find((pid) =>
      readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0').includes('engine'),
    );
    if (!engine) throw new Error('myelin up has no engine');
    process.kill(Number(engine), 'SIGKILL');
  }

  async command(...words: string[]): Promise<string> {
    return (await promisify(execFile)(BINARY, words, { env: this.env })).stdout.trim();
  }

  /** A `POST` if there is a body. */
  async api<Data>(path: string, body?: object, token = this.token): Promise<Data> {
    const response = await fetch(`${this.url}/api/v1/${path}`, {
      method: body ? 'POST' : 'GET',
      headers: { Authorization: `Bearer ${token}` },
      body: JSON.stringify(body),
    });
    const { code, msg, data } = (await response.json()) as { code: number; msg: string; data: Data };
    if (code !== 0) throw new Error(`${path}: ${code} ${msg}`);
    return data;
  }

  async addModel(base_url: string, model = 'scripted', max_context_size = 128_000): Promise<void> {
    const provider = {
      id: model,
      type: 'openai',
      base_url,
      api_key: API_KEY,
      models: [{ model, max_context_size }],
    };
    await this.api('providers', provider);
  }

  async newSession(title: string, permission_mode = 'manual', cwd = this.project): Promise<string> {
    const session = { title, metadata: { cwd }, agent_config: { permission_mode } };
    return (await this.api<{ id: string }>('sessions', session)).id;
  }

  async prompt(sessionId: string, text: string): Promise<void> {
    await this.api(`sessions/${sessionId}/prompts`, { content: [{ type: 'text', text }] });
  }

  /** Prompts, and waits until the turn ends or needs a person. */
  async turn(sessionId: string, text: string): Promise<void> {
    await this.prompt(sessionId, text);
    await this.api(`sessions/${sessionId}:wait`, { timeout_ms: 120_000 });
  }
}
