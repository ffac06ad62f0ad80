import { Brain, CircleStop, ClipboardList, Info, RotateCw, Shrink, Undo2 } from 'lucide-preact';
import type { Step, System, Text } from '../../api/messages';
import { dateTime, duration, tokens } from '../../format';
import { t } from '../../i18n';
import { joined, type Passage, passagesOf } from '../../state/passages';
import type { Timeline, TurnRecord } from '../../state/timeline';
import { Markdown } from '../../text/Markdown';
import { CopyButton, Problem } from '../../ui/controls';
import { Fold } from '../../ui/Fold';
import { Note } from './Note';
import { Prompt } from './Prompt';
import { ToolCard } from './ToolCard';

function Thinking({ thought, record }: { thought: Text; record: TurnRecord }) {
  // A block counts as streaming until its whole reply ends, though the model has moved on.
  const isStreaming =
    thought.status === 'streaming' && [...record.entries.value.keys()].at(-1) === thought.message_id;
  const summary = (
    <>
      <Brain />
      <span>{isStreaming ? t().entries.thinking : t().entries.thought}</span>
      {isStreaming && <span class="grow">{thought.text.trimEnd().split('\n').at(-1)}</span>}
    </>
  );
  return (
    <Fold class="quiet aside" summary={summary}>
      {() => <Markdown text={thought.text} />}
    </Fold>
  );
}

function Retry({ step: { retry } }: { step: Step }) {
  if (!retry) return null;
  return (
    <Note icon={RotateCw}>
      {t().entries.retry(retry.failed_attempt, retry.max_attempts, retry.error_message)}
    </Note>
  );
}

function SystemNote({ note }: { note: System }) {
  const words = t().entries;
  switch (note.subtype) {
    case 'notice':
      if (note.payload.level === 'error') return <Problem>{note.payload.message}</Problem>;
      return <Note icon={Info}>{note.payload.message}</Note>;
    case 'hook':
      return <Note icon={Info}>{words.hook(note.payload.content)}</Note>;
    case 'compaction': {
      const summary = (
        <>
          <Shrink />
          {words.compaction}
        </>
      );
      return (
        <Fold class="quiet aside" summary={summary}>
          {() => <Markdown text={note.payload.text} />}
        </Fold>
      );
    }
    case 'interruption':
      return <Note icon={CircleStop}>{words.interruption}</Note>;
    case 'plan.enter':
    case 'plan.exit':
      return <Note icon={ClipboardList}>{words[note.subtype]}</Note>;
    case 'undo':
    case 'clear':
      return <Note icon={Undo2}>{words[note.subtype]}</Note>;
  }
}

interface Props {
  record: TurnRecord;
  timeline: Timeline;
}

function EntryView({ record, timeline, ...passage }: Props & Passage) {
  const entry = joined(passage);
  switch (entry.type) {
    case 'user':
      return <Prompt prompt={entry} />;
    case 'step':
      return <Retry step={entry} />;
    case 'thinking':
      return entry.text.trim() ? <Thinking thought={entry} record={record} /> : null;
    case 'assistant':
      return entry.text.trim() ? (
        <div class="reply" data-step={entry.step_id}>
          <Markdown text={entry.text} />
        </div>
      ) : null;
    case 'tool_call':
      return (
        <ToolCard
          call={entry}
          asked={record.interactions.value.get(entry.tool_call_id)}
          task={entry.task_id ? timeline.tasks.value.get(entry.task_id) : undefined}
        />
      );
    case 'system':
      return <SystemNote note={entry} />;
  }
}

export function Entries(props: Props) {
  return (
    <>
      {passagesOf(props.record).map((passage) => (
        <EntryView key={passage.id} {...passage} {...props} />
      ))}
    </>
  );
}

function Footer({ record }: { record: TurnRecord }) {
  const turn = record.turn.value;
  if (turn?.status !== 'completed') return null;
  const reply = passagesOf(record)
    .map(joined)
    .findLast((entry): entry is Text => entry.type === 'assistant');
  const { input_tokens = 0, output_tokens = 0 } = turn.usage ?? {};
  return (
    <footer title={dateTime(turn.started_at)}>
      {reply?.text && <CopyButton text={reply.text} />}
      {duration(turn.duration_ms ?? 0)}
      {input_tokens + output_tokens > 0 &&
        ` · ${t().usage.ofTurn(tokens(input_tokens), tokens(output_tokens))}`}
    </footer>
  );
}

export function TurnView({ number, ...props }: Props & { number: number }) {
  return (
    <article class="turn" data-turn={number}>
      <Entries {...props} />
      <Footer record={props.record} />
    </article>
  );
}
