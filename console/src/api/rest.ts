/** The routes that the console calls. */

import { Code, download, get, hasCode, post, remove } from './http';
import type { AgentMessage, Interaction } from './messages';
import type {
  AgentConfig,
  Answer,
  Channel,
  Config,
  Decision,
  Identity,
  Model,
  NewProvider,
  Page,
  Prompt,
  SearchPage,
  SearchQuery,
  Session,
  StoredEvent,
  Workspace,
} from './resources';

const part = encodeURIComponent;
const session = (id: string): string => `sessions/${part(id)}`;
const items = <Item>(page: { items: Item[] }): Item[] => page.items;

/** For a code that means that the request has had its effect. */
const accepting =
  (code: number) =>
  (error: unknown): void => {
    if (!hasCode(error, code)) throw error;
  };

export const server = {
  whoami: () => get<Identity>('whoami'),
  version: async () => (await get<{ server_version: string }>('meta')).server_version,
  config: () => get<Config>('config'),
  search: (query: SearchQuery) => post<SearchPage>('search', query),
  channels: () => get<Channel[]>('debug/channels'),
  callChannel: (sessionId: string, agentId: string, service: string, method: string, argument: unknown) =>
    post(
      `debug/session/${part(sessionId)}/agent/${part(agentId)}/${part(service)}/${part(method)}`,
      argument,
    ),
};

export const providers = {
  models: () => get<{ items: Model[] }>('models').then(items),
  list: () => get<{ items: { id: string }[] }>('providers').then(items),
  add: (provider: NewProvider) => post<{ id: string; models: string[] }>('providers', provider),
  remove: (id: string) => remove(`providers/${part(id)}`),
  setDefault: (alias: string) => post(`models/${part(alias)}:set_default`),
};

export const folders = {
  workspaces: () => get<{ items: Workspace[] }>('workspaces').then(items),
  forget: (workspaceId: string) => remove(`workspaces/${part(workspaceId)}`),
  browse: (path?: string) => get<{ path: string; entries: { path: string }[] }>('fs:browse', { path }),
};

type SessionFilter = {
  page_size?: number;
  workspace_id?: string;
  before_id?: string;
  busy?: boolean;
  archived_only?: boolean;
};

export const sessions = {
  list: (filter: SessionFilter) => get<Page<Session>>('sessions', filter),
  read: (id: string) => get<Session>(session(id)),
  create: (metadata: Session['metadata'], agent_config: Partial<AgentConfig>) =>
    post<Session>('sessions', { metadata, agent_config }),
  rename: (id: string, title: string) => post(`${session(id)}/profile`, { title }),
  configure: (id: string, agent_config: Partial<AgentConfig>) =>
    post(`${session(id)}/profile`, { agent_config }),
  fork: (id: string) => post<Session>(`${session(id)}:fork`),
  act: (id: string, action: 'abort' | 'undo' | 'compact' | 'archive' | 'restore' | 'delete') =>
    post(`${session(id)}:${action}`),
  export: (id: string) => download('POST', `${session(id)}/export`),
  media: (id: string, fileId: string) => download('GET', `${session(id)}/media/${part(fileId)}`),
  history: (id: string, query: { agent_id: string; page_size: number; before_turn?: string }) =>
    get<{ messages: AgentMessage[] }>(`${session(id)}/history`, query).then((page) => page.messages),
  events: (id: string, after_position: number) =>
    get<Page<StoredEvent>>(`${session(id)}/events`, { after_position, page_size: 200 }),
  actOnTask: (id: string, taskId: string, action: 'cancel' | 'detach') =>
    post(`${session(id)}/tasks/${part(taskId)}:${action}`),
};

export const prompts = {
  /** Safe to repeat with the same `prompt_id`. */
  submit: (id: string, prompt: Prompt) =>
    post<{ status: 'running' | 'queued' | 'blocked' }>(`${session(id)}/prompts`, prompt).catch(
      accepting(Code.promptSeen),
    ),
  act: (id: string, promptId: string, action: 'steer' | 'abort') =>
    post(`${session(id)}/prompts/${part(promptId)}:${action}`),
  upload(file: File) {
    const form = new FormData();
    form.set('file', file);
    return post<{ id: string }>('files', form);
  },
  discardUpload: (fileId: string) => remove(`files/${part(fileId)}`),
};

const interaction = ({ session_id, kind, interaction_id }: Interaction): string =>
  `${session(session_id)}/${kind}s/${part(interaction_id)}`;

export const interactions = {
  decide: (asked: Interaction, decision: Decision) => post(interaction(asked), decision),
  answer: (asked: Interaction, answers: Record<string, Answer>) => post(interaction(asked), { answers }),
  dismiss: (asked: Interaction) => post(`${interaction(asked)}:dismiss`).catch(accepting(Code.dismissed)),
};
