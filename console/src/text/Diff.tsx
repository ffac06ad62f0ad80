import { useSignal } from '@preact/signals';
import { diffLines } from 'diff';
import { useMemo } from 'preact/hooks';
import { t } from '../i18n';
import { set } from '../ui/hooks';
import { Highlighted } from './Code';
import { spelledOut } from './printable';

const CONTEXT_LINES = 3;
const FIRST_ROWS = 24;
/** More would hold up the page. */
const FIRST_ROWS_FOR_REVIEW = 2000;
const MAX_EDITS = 1000;
const MAX_HIGHLIGHTED_ROWS = 400;

interface Row {
  kind: 'ins' | 'del' | 'same' | 'gap';
  text: string;
}

function rows(kind: Row['kind'], text: string): Row[] {
  const lines = text ? text.replace(/\r?\n$/, '').split(/\r?\n/) : [];
  return lines.map((line) => ({ kind, text: line }));
}

export function diffRows(before: string, after: string): Row[] {
  // A line break that only one side ends with joins or splits lines of the file, so it has to show.
  const end = before && after && before.endsWith('\n') !== after.endsWith('\n') ? '\n' : '';
  const changes = diffLines(before + end, after + end, {
    maxEditLength: MAX_EDITS,
    ignoreNewlineAtEof: true,
  });
  if (!changes) return [...rows('del', before), ...rows('ins', after)];
  return changes.flatMap(({ added, removed, value }): Row[] => {
    const lines = rows(added ? 'ins' : removed ? 'del' : 'same', value);
    if (added || removed || lines.length <= 2 * CONTEXT_LINES + 1) return lines;
    return [...lines.slice(0, CONTEXT_LINES), { kind: 'gap', text: '⋯' }, ...lines.slice(-CONTEXT_LINES)];
  });
}

interface Change {
  before: string;
  after: string;
}

export function DiffStat({ before, after }: Change) {
  const all = useMemo(() => diffRows(before, after), [before, after]);
  const count = (kind: Row['kind']): number => all.filter((row) => row.kind === kind).length;
  return (
    <span class="diff-stat">
      <span class="added">+{count('ins')}</span> <span class="removed">−{count('del')}</span>
    </span>
  );
}

export function Diff({ path, before, after, isForReview }: Change & { path: string; isForReview?: boolean }) {
  const all = useMemo(() => diffRows(before, after), [before, after]);
  const isWhole = useSignal(false);
  const shown = isWhole.value ? all : all.slice(0, isForReview ? FIRST_ROWS_FOR_REVIEW : FIRST_ROWS);
  const language = shown.length <= MAX_HIGHLIGHTED_ROWS ? (/\.(\w+)$/.exec(path)?.[1] ?? '') : '';
  return (
    <>
      <div class="diff">
        {shown.map(({ kind, text }, place) => {
          const Line = kind === 'ins' || kind === 'del' ? kind : 'div';
          return (
            <Line key={place} class={kind}>
              <Highlighted code={spelledOut(text)} language={language} />
            </Line>
          );
        })}
      </div>
      {shown.length < all.length && (
        <button type="button" class="show-all" onClick={() => set(isWhole)(true)}>
          {t().common.showAllLines(all.length)}
        </button>
      )}
    </>
  );
}
