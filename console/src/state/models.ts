/** Adding a model, and finding out whether one works. */

import { MAIN_AGENT } from '../api/messages';
import type { NewProvider } from '../api/resources';
import { folders, prompts, providers, sessions } from '../api/rest';
import { t } from '../i18n';

const POLL_MS = 250;
const PATIENCE_MS = 90_000;

/** Throws the provider's own complaint, without waiting for the agent's retries. */
async function awaitReply(sessionId: string): Promise<void> {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; ) {
    for (const message of await sessions.history(sessionId, { agent_id: MAIN_AGENT, page_size: 1 })) {
      if (message.type === 'step' && message.timing) return;
      if (message.type === 'step' && message.status === 'interrupted') {
        throw new Error(message.retry?.error_message ?? message.end_message);
      }
      if (message.type === 'system' && message.subtype === 'notice' && message.payload.level === 'error') {
        throw new Error(message.payload.message);
      }
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  throw new Error(t().models.noReply);
}

/** Runs a real turn in a session that is then deleted, so the model gets just the request that it will later. */
export async function testModel(model: string): Promise<void> {
  const [home, known] = await Promise.all([folders.browse(), folders.workspaces()]);
  const session = await sessions.create(
    { cwd: home.path, model_test: true },
    { model, permission_mode: 'manual', plan_mode: false },
  );
  try {
    const text = 'This is a connection test. Use no tools, and reply with the one word OK.';
    await prompts.submit(session.id, { prompt_id: 'test', content: [{ type: 'text', text }] });
    await awaitReply(session.id);
  } finally {
    await sessions.act(session.id, 'delete');
    if (!known.some(({ id }) => id === session.workspace_id)) await folders.forget(session.workspace_id);
  }
}

/** A model that fails its test is not kept. Gives the new model's alias. */
export async function addModel(provider: Omit<NewProvider, 'id'>): Promise<string> {
  const taken = new Set((await providers.list()).map(({ id }) => id));
  let id: string = provider.type;
  for (let suffix = 2; taken.has(id); suffix++) id = `${provider.type}-${suffix}`;

  const [alias = ''] = (await providers.add({ ...provider, id })).models;
  try {
    await testModel(alias);
  } catch (error) {
    await providers.remove(id);
    throw error;
  }
  return alias;
}
