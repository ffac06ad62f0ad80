/** What the REST API gives and takes, as far as the console reads it. `/openapi.json` has the rest. */

export type Role = 'viewer' | 'operator' | 'admin';
export type PermissionMode = 'manual' | 'yolo' | 'auto';
export type ProviderType = 'openai' | 'openai_responses' | 'anthropic' | 'google-genai' | 'kimi';

export interface Identity {
  name: string;
  role: Role;
  debug_endpoints: boolean;
}

export interface Page<Item> {
  items: Item[];
  has_more: boolean;
}

export interface AgentConfig {
  model: string;
  thinking?: string;
  permission_mode: PermissionMode;
  plan_mode: boolean;
}

export interface Session {
  id: string;
  workspace_id: string;
  title: string;
  updated_at: string;
  busy: boolean;
  pending_interaction: 'none' | 'approval' | 'question';
  last_turn_reason?: 'completed' | 'cancelled' | 'failed';
  archived: boolean;
  metadata: { cwd: string; model_test?: boolean };
}

export interface Workspace {
  id: string;
  root: string;
  name: string;
}

export interface Model {
  provider: string;
  model: string;
  display_name: string;
  max_context_size: number;
  support_efforts?: string[];
}

export interface Config {
  default_model?: string;
  default_permission_mode?: PermissionMode;
  default_plan_mode?: boolean;
}

export interface NewProvider {
  id: string;
  type: ProviderType;
  base_url: string;
  api_key: string;
  models: { model: string; max_context_size: number }[];
}

export type PromptPart =
  | { type: 'text'; text: string }
  | { type: 'image'; source: { kind: 'file'; file_id: string }; name: string }
  | { type: 'file'; file_id: string; name: string };

export interface Prompt {
  prompt_id: string;
  content: PromptPart[];
}

export interface Decision {
  decision: 'approved' | 'rejected';
  scope?: 'session';
  feedback?: string;
  selected_label?: string;
}

export type Answer =
  | { kind: 'single'; option_id: string }
  | { kind: 'multi'; option_ids: string[] }
  | { kind: 'other'; text: string }
  | { kind: 'multi_with_other'; option_ids: string[]; other_text: string }
  | { kind: 'skipped' };

export interface SearchQuery {
  query: string;
  mode: 'terms' | 'literal';
  container: { session_id?: string };
  include_tool_calls: boolean;
  page_token?: string;
}

export interface SearchHit {
  session_id: string;
  workspace_id: string;
  session_title: string;
  agent_id: string;
  role: 'user' | 'assistant' | 'title' | 'tool';
  snippet: string;
  time: number;
  turn?: number;
  step_id?: string;
}

export interface SearchPage extends Page<SearchHit> {
  page_token?: string;
  incomplete?: string;
  index_state: { state: 'building' | 'ready'; stale?: boolean };
}

/** Its one other field is named after its kind. */
export interface StoredEvent {
  position: number;
  seq: number;
  span: number;
  batch: number;
  at_ms: number;
  agent_id: string;
}

export interface Channel {
  name: string;
  methods: { name: string; params: string }[];
}
