/** Shows where a search's words are in a text. The server's matching is wider, so a hit may have no mark. */

import type { ComponentChildren } from 'preact';

function pattern(words: string): RegExp | undefined {
  const terms = words.match(/[\p{L}\p{N}]+/gu);
  return terms
    ? new RegExp(`(${terms.sort((one, other) => other.length - one.length).join('|')})`, 'giu')
    : undefined;
}

export function Marked({ text, words }: { text: string; words: string }): ComponentChildren {
  const found = pattern(words);
  const pieces = found ? text.split(found) : [text];
  return pieces.map((piece, place) => (place % 2 ? <mark key={place}>{piece}</mark> : piece));
}

/** Marks the words in what is already drawn, without changing it, and gives the first place. */
export function markWithin(element: Element, words: string): Range | undefined {
  const [found, ranges] = [pattern(words), [] as Range[]];
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  for (let node = walker.nextNode(); found && node; node = walker.nextNode()) {
    for (const match of (node.textContent ?? '').matchAll(found)) {
      const range = new Range();
      range.setStart(node, match.index);
      range.setEnd(node, match.index + match[0].length);
      ranges.push(range);
    }
  }
  if ('highlights' in CSS) CSS.highlights.set('hit', new Highlight(...ranges));
  return ranges[0];
}
