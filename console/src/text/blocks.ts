/** Splits Markdown into blocks, at a cost that hostile or streaming text cannot blow up. */

import { Lexer, type Token } from 'marked';

const MAX_LENGTH = 200_000;
/** A table's short rows are padded, so a few kilobytes can ask for millions of cells. */
const MAX_PIECES = 20_000;

class BoundedLexer extends Lexer {
  private pieces = 0;

  override inline(source: string, tokens?: Token[]): Token[] {
    if (++this.pieces > MAX_PIECES) throw new RangeError('too many pieces of text');
    return super.inline(source, tokens);
  }
}

const lex = (text: string): Token[] => new BoundedLexer({ gfm: true, breaks: true }).lex(text);

/** More text can change only the last two blocks, as when "2" becomes the next item of the list above it. */
function settled(blocks: Token[]): Token[] {
  const starts = blocks.flatMap(({ type }, place) => (type === 'space' ? [] : place));
  return blocks.slice(0, starts.at(-2) ?? 0);
}

/** Reuses the `earlier` blocks of a text that has grown. Gives nothing for one that is better shown plain. */
export function toBlocks(text: string, earlier: Token[] = []): Token[] | undefined {
  if (text.length > MAX_LENGTH) return undefined;
  try {
    const kept = settled(earlier);
    const start = kept.map(({ raw }) => raw).join('');
    // A link's definition reaches into other blocks.
    if (!text.startsWith(start) || text.includes(']:')) return lex(text);
    return [...kept, ...lex(text.slice(start.length))];
  } catch {
    // That is the limit above, or nesting so deep that the lexer's stack overflowed.
    return undefined;
  }
}
