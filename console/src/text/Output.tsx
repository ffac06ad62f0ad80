import { useSignal } from '@preact/signals';
import { useMemo } from 'preact/hooks';
import { t } from '../i18n';
import { set } from '../ui/hooks';
import { outputLines } from './printable';

const FIRST_LINES = 8;

/** A tool's output. At first it shows one end: the last lines of a command, the first of anything else. */
export function Output({ text, end }: { text: string; end: 'head' | 'tail' }) {
  const lines = useMemo(() => outputLines(text), [text]);
  const isWhole = useSignal(false);
  if (!text.trim()) return null;
  const part = end === 'head' ? lines.slice(0, FIRST_LINES) : lines.slice(-FIRST_LINES);
  const shown = isWhole.value ? lines : part;
  return (
    <>
      <pre class="plain output">{shown.join('\n')}</pre>
      {shown.length < lines.length && (
        <button type="button" class="show-all" onClick={() => set(isWhole)(true)}>
          {t().common.showAllLines(lines.length)}
        </button>
      )}
    </>
  );
}
