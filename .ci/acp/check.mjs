// Drives `myelin acp` through the official SDK. Usage: MYELIN_BIN=path node check.mjs [name filter]

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { until, withEditor } from './editor.mjs';
import { startModel } from './model.mjs';

const PIXEL =
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==';
const MCP_SERVER = `require('node:readline').createInterface(process.stdin).on('line', (line) => {
  const { id, method } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: '2025-06-18', capabilities: { tools: {} }, serverInfo: { name: 's', version: '1' } },
    'tools/list': { tools: [{ name: 'word', inputSchema: { type: 'object' } }] },
    'tools/call': { content: [{ type: 'text', text: process.env.WORD }] },
  }[method];
  const answer = result ? { result } : { error: { code: -32601, message: method } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
})`;

const model = await startModel();
const script = (...replies) => model.replies.push(...replies);
const lastSent = () => JSON.stringify(model.requests.at(-1).messages);
const current = (options) => Object.fromEntries(options.map((option) => [option.id, option.currentValue]));
const bash = (command) => ({ call: ['Bash', { command }] });

const cases = {
  async 'initialize and new'(editor) {
    assert.equal(editor.hello.protocolVersion, 1);
    assert.equal(editor.hello.agentCapabilities.loadSession, true);
    const { configOptions, modes } = await editor.open();
    assert.deepEqual(current(configOptions), { mode: 'default', model: 'first', thinking: 'on' });
    assert.equal(modes.currentModeId, 'default');
    await until('the commands', () => editor.all('available_commands_update').length);
    await assert.rejects(editor.agent.request('session/new', { cwd: 'here', mcpServers: [] }), /absolute/);
  },

  async 'a prompt streams thought, text, its title and its usage'(editor) {
    await editor.open();
    script({ think: 'Greet.', text: 'Hello, 世界.' });
    assert.equal(await editor.prompt('Say hello'), 'end_turn');
    assert.deepEqual([editor.text('agent_thought_chunk'), editor.text()], ['Greet.', 'Hello, 世界.']);
    assert.equal(editor.text('user_message_chunk'), '');
    assert.equal(editor.all('session_info_update').at(-1).title, 'Say hello');
    assert.equal(editor.all('usage_update').at(-1).used, 110);
    script({ text: 'And so', finish: 'length' });
    assert.equal(await editor.prompt('Go on'), 'max_tokens');
  },

  async 'images and resources reach the model'(editor) {
    await editor.open();
    script({ text: 'Seen.' });
    await editor.prompt(
      { type: 'image', mimeType: 'image/png', data: PIXEL },
      { type: 'resource', resource: { uri: 'file:///notes.md', text: 'unsaved words' } },
      { type: 'resource_link', name: 'a b.rs', uri: 'file:///src/a%20b.rs' },
    );
    for (const part of [/data:image\/png/, /unsaved words/, /\/src\/a b\.rs/]) assert.match(lastSent(), part);
  },

  async 'an edit asks for permission with a diff'(editor) {
    const path = join(editor.cwd, 'a.txt');
    writeFileSync(path, 'one\ntwo\n');
    await editor.open();
    const edit = { call: ['Edit', { path: 'a.txt', old_string: 'two', new_string: '2' }] };
    script(edit, { call: ['Write', { path: 'a.txt', content: 'three\n' }] }, { text: 'Done.' });
    assert.equal(await editor.prompt('Edit'), 'end_turn');
    const diff = (oldText, newText) => [{ type: 'diff', path, oldText, newText }];
    const [edited, written] = editor.calls();
    assert.equal(editor.asked[0].toolCall.toolCallId, edited.toolCallId);
    assert.deepEqual(editor.asked[1].toolCall.content, diff('one\n2\n', 'three\n'));
    assert.deepEqual([edited.kind, edited.status, edited.locations], ['edit', 'completed', [{ path }]]);
    assert.deepEqual(edited.content, diff('one\ntwo\n', 'one\n2\n'));
    assert.deepEqual(written.content, diff('one\n2\n', 'three\n'));
    assert.equal(readFileSync(path, 'utf8'), 'three\n');
  },

  async 'a rejected call does not run, and one allowed always is not asked again'(editor) {
    await editor.open();
    editor.choose((option) => option.kind === 'reject_once');
    script(bash('echo x >> log'), { text: 'Fine.' });
    await editor.prompt('Try');
    assert.deepEqual([editor.calls()[0].status, existsSync(join(editor.cwd, 'log'))], ['failed', false]);
    editor.choose((option) => option.kind === 'allow_always');
    script(bash('echo x >> log'), bash('echo x >> log'), { text: 'Twice.' });
    await editor.prompt('Again');
    assert.deepEqual([editor.asked.length, readFileSync(join(editor.cwd, 'log'), 'utf8')], [2, 'x\nx\n']);
  },

  async 'a question is a permission request, and todos are a plan'(editor) {
    await editor.open();
    editor.choose((option) => option.name === 'Blue');
    const questions = [{ question: 'Which colour?', options: [{ label: 'Red' }, { label: 'Blue' }] }];
    const todos = [{ title: 'Paint', status: 'done' }];
    script({ call: ['AskUserQuestion', { questions }] }, { call: ['TodoList', { todos }] }, { text: 'Ok.' });
    await editor.prompt('Paint');
    assert.match(model.requests.at(-1).messages.find(({ role }) => role === 'tool').content, /Blue/);
    const entries = [{ content: 'Paint', priority: 'medium', status: 'completed' }];
    assert.deepEqual(editor.all('plan').at(-1).entries, entries);
  },

  async 'a subagent asks too, and a plan is put up for review'(editor) {
    await editor.open();
    const delegate = { call: ['Agent', { description: 'Look', prompt: 'Look around' }] };
    script(delegate, bash('echo found'), { text: 'For my parent.' }, { text: 'Done.' });
    await editor.prompt('Delegate');
    const [parent, child] = editor.calls();
    assert.deepEqual([editor.asked[0].toolCall.toolCallId, child.status], [child.toolCallId, 'completed']);
    assert.deepEqual([editor.text(), parent.status], ['Done.', 'completed']);

    await editor.call('session/set_mode', { modeId: 'plan' });
    script({ text: 'Thinking.' });
    await editor.prompt('Plan');
    const [, path] = lastSent().match(/write your plan to (\S+)/);
    script({ call: ['Write', { path, content: '1. Act' }] }, { call: ['ExitPlanMode', {}] }, { text: 'Go.' });
    await editor.prompt('Show me');
    assert.equal(editor.asked.at(-1).toolCall.content[0].content.text, '1. Act');
    assert.equal(editor.all('current_mode_update').at(-1).currentModeId, 'default');
  },

  async "a model from the editor's environment can be used, and left"(_, site) {
    const env = { ...site.env, MYELIN_MODEL: 'own', OPENAI_BASE_URL: model.url, OPENAI_API_KEY: 'own-key' };
    await withEditor({ ...site, env }, async (editor) => {
      assert.equal(current((await editor.open()).configOptions).model, 'own');
      for (const value of ['own', 'first', 'own']) {
        await editor.call('session/set_config_option', { configId: 'model', value });
        script({ text: 'Here.' });
        await editor.prompt('Who is there?');
        assert.equal(model.requests.at(-1).model, value);
      }
    });
  },

  async 'cancel ends a stream and an open permission request'(editor) {
    await editor.open();
    script({ text: 'Once', hang: true });
    const streaming = editor.prompt('Tell a story');
    await until('the first words', () => editor.text() === 'Once');
    await editor.cancel();
    assert.equal(await streaming, 'cancelled');

    editor.decide = () => editor.cancel().then(() => ({ outcome: 'cancelled' }));
    script(bash('touch ran'), { text: 'Still here.' });
    assert.equal(await editor.prompt('Run it'), 'cancelled');
    assert.equal(await editor.prompt('Hello?'), 'end_turn');
    assert.equal(existsSync(join(editor.cwd, 'ran')), false);
  },

  async 'a provider failure is an error, and the session goes on'(editor) {
    await editor.open();
    script({ status: 400, message: 'no such luck' }, { text: 'Back.' });
    await assert.rejects(editor.prompt('Fail'), { code: -32603, message: /no such luck/ });
    assert.equal(await editor.prompt('Again'), 'end_turn');
  },

  async 'mode, model and thinking can be chosen'(editor) {
    await editor.open();
    const set = (configId, value) => editor.call('session/set_config_option', { configId, value });
    await editor.call('session/set_mode', { modeId: 'yolo' });
    await set('thinking', 'off');
    const { configOptions } = await set('model', 'second');
    assert.deepEqual(current(configOptions), { mode: 'yolo', model: 'second', thinking: 'off' });
    await assert.rejects(set('model', 'third'), { code: -32602 });
    script(bash('echo free'), { call: ['EnterPlanMode', {}] }, { text: 'Planning.' });
    await editor.prompt('Work');
    assert.deepEqual([editor.asked, model.requests.at(-1).model], [[], 'second']);
    assert.equal(editor.all('current_mode_update').at(-1).currentModeId, 'plan');
  },

  async 'long arguments are not sent again with every piece'(editor) {
    await editor.open();
    const content = 'a line of text\n'.repeat(10_000);
    script({ call: ['Write', { path: 'long.txt', content }] }, { text: 'Written.' });
    await editor.prompt('Write');
    assert.equal(editor.calls()[0].rawInput.content, content);
    assert.ok(JSON.stringify(editor.updates).length < 4 * content.length);
  },

  async "the editor's MCP servers lend their tools"(editor) {
    const env = [{ name: 'WORD', value: 'marmalade' }];
    await editor.open([{ name: 'words', command: process.execPath, args: ['-e', MCP_SERVER], env }]);
    script({ call: ['mcp__words__word', {}] }, { text: 'Got it.' });
    await editor.prompt('Ask the server');
    assert.match(lastSent(), /marmalade/);
  },

  async 'the command /compact shortens the context'(editor) {
    await editor.open();
    script({ text: 'A long tale. '.repeat(100) }, { text: 'The gist.' }, { text: 'Yes.' });
    await editor.prompt('Tell');
    assert.equal(await editor.prompt('/compact'), 'end_turn');
    await editor.prompt('Remember?');
    assert.match(lastSent(), /The gist/);
  },

  async 'list, load, resume and close'(editor, site) {
    const { sessionId } = await editor.open();
    script({ text: 'Looking. ', ...bash('echo found') }, { text: 'There.' });
    await editor.prompt('Look around');
    await editor.call('session/close');
    await assert.rejects(editor.prompt('Closed'), /not open/);

    await withEditor(site, async (later) => {
      const { sessions } = await later.agent.request('session/list', { cwd: site.cwd });
      const listed = sessions.map((session) => [session.sessionId, session.cwd, session.title]);
      assert.deepEqual(listed, [[sessionId, site.cwd, 'Look around']]);
      const where = { cwd: site.cwd, mcpServers: [] };
      await assert.rejects(later.call('session/load', { ...where, sessionId: 'none' }), { code: -32002 });
      later.sessionId = sessionId;
      await later.call('session/resume', where);
      assert.equal(later.text(), '');
      await later.call('session/load', where);
      assert.deepEqual([later.text('user_message_chunk'), later.text()], ['Look around', editor.text()]);
      const outline = ({ toolCallId, title, status, content }) => ({ toolCallId, title, status, content });
      assert.deepEqual(later.calls().map(outline), editor.calls().map(outline));
      script({ text: 'Yes.' });
      await later.prompt('Remember?');
      assert.match(lastSent(), /Look around/);
    });
  },
};

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'myelin-acp-')));
const binary = resolve(process.env.MYELIN_BIN ?? '../../target/debug/myelin');
const env = { PATH: process.env.PATH, HOME: join(scratch, 'user'), MYELIN_HOME: join(scratch, 'home') };
for (const folder of [env.HOME, env.MYELIN_HOME]) mkdirSync(folder);
const models = ['first', 'second'].map(
  (name) => `[models.${name}]\nprovider = "p"\nmax_context_size = 100000\n`,
);
const provider = `[providers.p]\ntype = "openai"\nbase_url = "${model.url}"\napi_key = "scripted-key"\n`;
writeFileSync(join(env.MYELIN_HOME, 'config.toml'), `default_model = "first"\n${provider}${models.join('')}`);

const engine = spawn(binary, ['engine'], { env, stdio: 'ignore' });
const tally = { passed: 0, failed: 0 };
try {
  await until('the engine', () => existsSync(join(env.MYELIN_HOME, 'engine.sock')));
  for (const [name, run] of Object.entries(cases).filter(([name]) => name.includes(process.argv[2] ?? ''))) {
    const site = { binary, env, cwd: mkdtempSync(join(scratch, 'project-')) };
    const limit = async () => assert.fail(await sleep(60_000, 'timed out', { ref: false }));
    model.replies.length = 0;
    try {
      await withEditor(site, (editor) => Promise.race([run(editor, site), limit()]));
      console.log(`ok     ${name}`);
      tally.passed++;
    } catch (error) {
      console.log(`FAILED ${name}\n${error.stack ?? JSON.stringify(error)}`);
      tally.failed++;
    }
  }
} finally {
  model.stop();
  if (engine.kill()) await once(engine, 'exit');
  rmSync(scratch, { recursive: true });
}
console.log(`${tally.passed} passed, ${tally.failed} failed`);
process.exitCode = tally.failed > 0 || tally.passed === 0 ? 1 : 0;
