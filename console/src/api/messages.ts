/** The messages of WebSocket v3 and of a session's history. `/asyncapi.json` has every field. */

import type { Answer, PermissionMode, Session, Workspace } from './resources';

export const MAIN_AGENT = 'main';

interface Stamped {
  session_id: string;
  agent_id: string;
  timestamp: number;
}

export interface Usage {
  input_other: number;
  output: number;
  input_cache_read: number;
  input_cache_creation: number;
}

export interface Turn extends Stamped {
  type: 'turn';
  turn_id: string;
  status: 'running' | 'completed';
  started_at: string;
  ended_at?: string;
  duration_ms?: number;
  usage?: { input_tokens: number; output_tokens: number };
}

export interface Part {
  type: 'text' | 'image' | 'video';
  text: string;
  meta: { media_type?: string; file_id?: string; url?: string };
}

export interface User extends Stamped {
  type: 'user';
  message_id: string;
  turn_id?: string;
  text: Part[];
  origin?: { title: string; body: string };
  aborted?: boolean;
  blocked?: boolean;
  from_hook?: boolean;
  submitted_by?: string;
}

export interface Step extends Stamped {
  type: 'step';
  step_id: string;
  turn_id: string;
  status: 'running' | 'completed' | 'interrupted';
  started_at: string;
  ended_at?: string;
  timing?: { llm_first_token_ms: number; llm_stream_duration_ms: number };
  retry?: { failed_attempt: number; max_attempts: number; error_message: string };
  end_message?: string;
}

export interface Text extends Stamped {
  type: 'assistant' | 'thinking';
  message_id: string;
  turn_id: string;
  step_id: string;
  status: 'streaming' | 'completed';
  text: string;
}

export interface Todo {
  title: string;
  status: 'pending' | 'in_progress' | 'done';
}

export type Display =
  | { kind: 'command'; command: string; cwd: string; description?: string }
  | { kind: 'file_io'; operation: 'read'; path: string }
  | { kind: 'file_io'; operation: 'write'; path: string; content: string }
  | { kind: 'file_io'; operation: 'edit'; path: string; before: string; after: string }
  | { kind: 'file_io'; operation: 'glob' | 'grep'; path: string; detail: string }
  | { kind: 'agent_call'; agent_name: string; prompt: string }
  | { kind: 'todo_list'; items: Todo[] }
  | { kind: 'url_fetch'; url: string }
  | { kind: 'skill_call'; skill_name: string; args?: string }
  | { kind: 'plan_review'; plan: string; options?: { label: string; description: string }[] }
  | { kind: 'generic'; summary: string; detail?: unknown };

export interface ToolCall extends Stamped {
  type: 'tool_call';
  tool_call_id: string;
  turn_id: string;
  step_id: string;
  status: 'running' | 'done' | 'error';
  name: string;
  input?: unknown;
  input_text?: string;
  display?: Display;
  progress?: { text: string };
  output?: string;
  task_id?: string;
  agent_refs?: { agent_id: string }[];
}

export interface Question {
  id: string;
  question: string;
  options: { id: string; label: string; description?: string }[];
  multi_select?: boolean;
}

interface Exchange extends Stamped {
  type: 'interaction';
  interaction_id: string;
  turn_id: string;
  tool_call_id: string;
  status: 'pending' | 'approved' | 'rejected' | 'answered' | 'dismissed' | 'cancelled';
  resolved_by?: string;
}

export interface Approval extends Exchange {
  kind: 'approval';
  request: { tool_name: string; action: string; tool_input_display: Display };
}

export interface Questionnaire extends Exchange {
  kind: 'question';
  request: { questions: Question[] };
  response?: { answers: Record<string, Answer> };
}

export type Interaction = Approval | Questionnaire;

export interface Task extends Stamped {
  type: 'task';
  task_id: string;
  status: 'running' | 'completed' | 'failed' | 'killed' | 'timed_out' | 'lost';
  detached: boolean;
  description: string;
  output_tail: string;
  child_agent_id?: string;
  result_summary?: string;
}

export type System = Stamped & { type: 'system'; system_id: string } & (
    | { subtype: 'interruption' | 'plan.enter' | 'plan.exit' }
    | { subtype: 'notice'; payload: { level: 'error' | 'warning'; message: string } }
    | { subtype: 'compaction'; payload: { text: string } }
    | { subtype: 'hook'; payload: { content: string } }
    | { subtype: 'undo' | 'clear'; payload: { removed_ids: string[] } }
  );

export interface AgentState extends Stamped {
  type: 'agent.state';
  profile: { kind: string };
  status: 'idle' | 'running' | 'completed' | 'failed' | 'interrupted';
  turn?: { status: 'thinking' | 'acting' | 'retrying' };
}

export interface SessionState {
  type: 'session.state';
  session_id: string;
  status: 'idle' | 'running' | 'compacting';
  pending_interaction: Session['pending_interaction'];
  model?: string;
  thinking_effort?: string;
  permission: PermissionMode;
  usage: { total: Usage };
  context_tokens: number;
  max_context_tokens: number;
  modes?: { plan?: object };
}

export type AgentMessage =
  | Turn
  | User
  | Step
  | Text
  | ToolCall
  | Interaction
  | Task
  | System
  | AgentState
  | (Stamped & { type: 'assistant.delta' | 'thinking.delta'; message_id: string; text: string })
  | (Stamped & { type: 'tool_call.delta'; tool_call_id: string; input_text: string })
  | (Stamped & { type: 'tool.progress'; tool_call_id: string; progress: { text: string } })
  | (Stamped & { type: 'todo'; items: Todo[] });

export type SessionMessage = AgentMessage | SessionState;

/** What every connection hears. */
export type News =
  | { type: 'session'; subtype: 'created' | 'updated' | 'archived' | 'deleted'; session: Session }
  | { type: 'workspace'; subtype: 'created' | 'updated' | 'deleted'; workspace: Workspace }
  | { type: 'config' | 'config.warning' };

export type Control = { type: 'hello' | 'error' } | { type: 'ack'; id: number; code: number; msg?: string };
