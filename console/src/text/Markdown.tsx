/** Markdown as elements. No string ever becomes markup: HTML stays text, and an image becomes a link. */

import { Image } from 'lucide-preact';
import type { MarkedToken, Token, Tokens } from 'marked';
import { type ComponentChildren, h } from 'preact';
import { useMemo, useRef } from 'preact/hooks';
import { toBlocks } from './blocks';
import { CodeBlock } from './Code';

const MAX_DEPTH = 24;
const ENTITIES = new Map(
  Object.entries({ amp: '&', lt: '<', gt: '>', quot: '"', apos: "'", nbsp: '\u00a0', mdash: '—', copy: '©' }),
);

/** The lexer resolves numeric references, and leaves named ones to a browser's HTML parser. */
const decode = (text: string): string =>
  text.replace(/&([a-z]+);/g, (whole, name: string) => ENTITIES.get(name) ?? whole);

/** Only a link to another place is followed. A relative one would lead into the console or its API. */
function link(address: string, label: ComponentChildren): ComponentChildren {
  if (!/^(https?:\/\/|mailto:)/i.test(address)) return label;
  return (
    <a href={address} title={address} target="_blank" rel="noopener noreferrer">
      {label}
    </a>
  );
}

function table({ header, rows }: Tokens.Table, depth: number): ComponentChildren {
  const row = (cells: Tokens.TableCell[]) => (
    <tr>
      {cells.map((cell) => h(cell.header ? 'th' : 'td', { class: cell.align }, all(cell.tokens, depth)))}
    </tr>
  );
  return (
    <div class="table">
      <table>
        <thead>{row(header)}</thead>
        <tbody>{rows.map(row)}</tbody>
      </table>
    </div>
  );
}

const all = (tokens: Token[], depth: number): ComponentChildren =>
  tokens.map((token) => draw(token as MarkedToken, depth + 1));

function draw(token: MarkedToken, depth: number): ComponentChildren {
  if (depth > MAX_DEPTH) return token.raw;
  switch (token.type) {
    case 'space':
    case 'def':
      return null;
    case 'br':
    case 'hr':
      return h(token.type, null);
    case 'paragraph':
      return <p>{all(token.tokens, depth)}</p>;
    case 'blockquote':
    case 'strong':
    case 'em':
    case 'del':
      return h(token.type, null, all(token.tokens, depth));
    case 'heading':
      // The page's own headings rank above a reply's.
      return h(`h${Math.min(token.depth + 1, 6)}`, null, all(token.tokens, depth));
    case 'list':
      return token.ordered ? (
        <ol start={Number(token.start)}>{all(token.items, depth)}</ol>
      ) : (
        <ul>{all(token.items, depth)}</ul>
      );
    case 'list_item':
      return <li>{all(token.tokens, depth)}</li>;
    case 'checkbox':
      return <input type="checkbox" checked={token.checked} disabled />;
    case 'table':
      return table(token, depth);
    case 'code':
      return <CodeBlock code={token.text} language={/^[\w#+-]*/.exec(token.lang ?? '')?.[0] ?? ''} />;
    case 'codespan':
      return <code>{token.text}</code>;
    case 'link':
      return link(decode(token.href), all(token.tokens, depth));
    case 'image':
      return link(decode(token.href), [<Image key="icon" />, token.text || token.href]);
    case 'text':
      return token.tokens ? all(token.tokens, depth) : decode(token.text);
    case 'escape':
      return token.text;
    case 'html':
      if (/^<br ?\/?>$/i.test(token.raw)) return <br />;
      return token.block ? <p class="verbatim">{token.raw.trimEnd()}</p> : token.raw;
  }
}

/** While a reply streams, only its last block changes, and only that is drawn again. */
function Block({ token, links }: { token: Token; links: number }): ComponentChildren {
  return useMemo(() => all([token], 0), [token.raw, links]);
}

export function Markdown({ text }: { text: string }) {
  const earlier = useRef<Token[] | undefined>(undefined);
  const blocks = useMemo(() => toBlocks(text, earlier.current), [text]);
  earlier.current = blocks;
  // A link's definition may come after the block that uses it.
  const links = blocks?.filter((token) => token.type === 'def').length ?? 0;
  return (
    <div class="markdown">
      {blocks?.map((token, place) => <Block key={place} token={token} links={links} />) ?? (
        <p class="verbatim">{text}</p>
      )}
    </div>
  );
}
