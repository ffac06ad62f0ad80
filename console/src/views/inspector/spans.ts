/** Where a turn's time went, worked out from its steps and calls. */

import type { Step, ToolCall } from '../../api/messages';
import type { TurnRecord } from '../../state/timeline';

export const PHASES = ['latency', 'output', 'tool', 'person'] as const;
export type Phase = (typeof PHASES)[number];

export interface Span {
  phase: Phase;
  from: number;
  to: number;
}

/** A call of the model, or of a tool. */
export interface Lane {
  call?: ToolCall;
  spans: Span[];
}

function modelSpans({ started_at, ended_at, timing }: Step, now: number): Span[] {
  const from = Date.parse(started_at);
  if (!timing) return [{ phase: 'latency', from, to: ended_at ? Date.parse(ended_at) : now }];
  const firstToken = from + timing.llm_first_token_ms;
  return [
    { phase: 'latency', from, to: firstToken },
    { phase: 'output', from: firstToken, to: firstToken + timing.llm_stream_duration_ms },
  ];
}

/** A call has no start of its own. It is counted from the end of the reply that asked for it. */
function callSpans(call: ToolCall, record: TurnRecord, from: number, now: number): Span[] {
  const to = Math.max(from, call.status === 'running' ? now : call.timestamp);
  const asked = record.interactions.value.get(call.tool_call_id);
  if (!asked) return [{ phase: 'tool', from, to }];
  const answered = asked.status === 'pending' ? to : Math.max(from, Math.min(asked.timestamp, to));
  return [
    { phase: 'person', from, to: answered },
    { phase: 'tool', from: answered, to },
  ];
}

export function lanesOf(record: TurnRecord, now: number): Lane[] {
  const lanes: Lane[] = [];
  let replyEnd = 0;
  for (const entry of record.list()) {
    if (entry.type === 'step') {
      const spans = modelSpans(entry, now);
      replyEnd = spans.at(-1)?.to ?? now;
      lanes.push({ spans });
    } else if (entry.type === 'tool_call') {
      lanes.push({ call: entry, spans: callSpans(entry, record, replyEnd, now) });
    }
  }
  return lanes;
}

/** Calls run side by side, so time that several of them share counts once. */
export function timeIn(lanes: Lane[], ...phases: Phase[]): number {
  const spans = lanes.flatMap((lane) => lane.spans).filter(({ phase }) => phases.includes(phase));
  let [total, reached] = [0, 0];
  for (const { from, to } of spans.sort((one, other) => one.from - other.from)) {
    total += Math.max(0, to - Math.max(from, reached));
    reached = Math.max(reached, to);
  }
  return total;
}
