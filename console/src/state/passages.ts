/**
 * A turn's entries in the order that they are read. A steered prompt is stored where it arrived, which may be in
 * the middle of a word or a code block. The model sees it only after that step, and so does the reader.
 */

import type { ReadonlySignal } from '@preact/signals';
import type { Text } from '../api/messages';
import type { Entry, TurnRecord } from './timeline';

export interface Passage {
  id: string;
  first: ReadonlySignal<Entry>;
  /** The pieces of a text that steered prompts cut off. */
  rest?: ReadonlySignal<Entry>[];
}

const isText = (entry: Entry): entry is Text => entry.type === 'assistant' || entry.type === 'thinking';

export function passagesOf(record: TurnRecord): Passage[] {
  const passages: Passage[] = [];
  const unseen: Passage[] = [];
  for (const [id, first] of record.entries.value) {
    const [entry, last, passage] = [first.peek(), passages.at(-1), { id, first }];
    if (entry.type === 'user' && last) unseen.push(passage);
    else if (entry.type === 'step' || entry.type === 'system') passages.push(...unseen.splice(0), passage);
    else if (isText(entry) && last?.first.peek().type === entry.type)
      last.rest = [...(last.rest ?? []), first];
    else passages.push(passage);
  }
  return [...passages, ...unseen];
}

export function joined({ first: { value: entry }, rest = [] }: Passage): Entry {
  if (!isText(entry)) return entry;
  const pieces = rest.map((piece) => piece.value).filter(isText);
  return { ...entry, ...pieces.at(-1), text: entry.text + pieces.map(({ text }) => text).join('') };
}
