/** What a tool call does, for its card and for its approval. */

import { Circle, CircleCheck, CircleDot } from 'lucide-preact';
import { createContext } from 'preact';
import type { Display, Todo } from '../../api/messages';
import { relativeTo } from '../../format';
import { t } from '../../i18n';
import { Highlighted, Json } from '../../text/Code';
import { Diff } from '../../text/Diff';
import { Markdown } from '../../text/Markdown';
import { spelledOut } from '../../text/printable';

/** The session's folder, which paths are shown from. */
export const FolderContext = createContext<string | undefined>(undefined);

const TODO_ICONS = { pending: Circle, in_progress: CircleDot, done: CircleCheck };

export function Todos({ items }: { items: Todo[] }) {
  return (
    <ul class="todos">
      {items.map(({ title, status }, place) => {
        const Icon = TODO_ICONS[status];
        return (
          <li key={place} class={status}>
            <Icon role="img" aria-label={t().tools.todoStates[status]} />
            <span>{title}</span>
          </li>
        );
      })}
    </ul>
  );
}

export function changeOf(display?: Display): { path: string; before: string; after: string } | undefined {
  if (display?.kind !== 'file_io') return undefined;
  if (display.operation === 'write') return { path: display.path, before: '', after: display.content };
  return display.operation === 'edit' ? display : undefined;
}

/** In one line: what the call works on. */
export function subjectOf(display: Display, folder?: string): string {
  switch (display.kind) {
    case 'command':
      return display.description ?? display.command;
    case 'file_io': {
      const path = relativeTo(folder, display.path);
      if (!('detail' in display)) return path;
      return display.path === folder ? display.detail : `${display.detail} · ${path}`;
    }
    case 'agent_call':
      return display.prompt;
    case 'url_fetch':
      return display.url;
    case 'skill_call':
      return `/${display.skill_name} ${display.args ?? ''}`;
    case 'generic':
      return display.summary;
    case 'todo_list':
    case 'plan_review':
      return '';
  }
}

interface Props {
  display: Display;
  /** The call's arguments. */
  input?: unknown;
  isForReview?: boolean;
}

/** What a diff does not say about its change. */
function reachOf({ display, input, isForReview }: Props): string | undefined {
  const { mode, replace_all } = (input ?? {}) as { mode?: unknown; replace_all?: unknown };
  if (replace_all === true) return t().tools.replacesAll;
  if (mode === 'append') return t().tools.appends;
  const isWrite = display.kind === 'file_io' && display.operation === 'write';
  return isForReview && isWrite && input ? t().tools.overwrites : undefined;
}

export function CallDetails(props: Props) {
  const { display, isForReview } = props;
  const change = changeOf(display);
  if (change) {
    const reach = reachOf(props);
    return (
      <>
        {reach && <p class="note reach">{reach}</p>}
        <Diff {...change} isForReview={isForReview} />
      </>
    );
  }
  switch (display.kind) {
    case 'command':
      return (
        <pre class="plain command">
          <Highlighted code={spelledOut(display.command)} language="bash" />
        </pre>
      );
    case 'agent_call':
    case 'plan_review':
      return (
        <div class="padded">
          <Markdown text={display.kind === 'agent_call' ? display.prompt : display.plan} />
        </div>
      );
    case 'todo_list':
      return <Todos items={display.items} />;
    case 'generic':
      return display.detail === undefined ? null : <Json value={display.detail} />;
    default:
      return null;
  }
}
