import { expect, test } from '@playwright/test';
import type { Token } from 'marked';
import { toBlocks } from '../src/text/blocks';

const REPLY = `# Title
A paragraph
that becomes a heading
---

1. One

2. Two
   - nested

   More of two.

\`\`\`js
a();

b();
\`\`\`
| a | b |
| - | - |
| 1 | 2 |

> A quote
lazily continued

    indented

    code

<div>

See [the note].

Last.

[the note]: https://example.com
`;

test('blocks that were built up while streaming equal those of the whole text', () => {
  for (const reply of [REPLY, REPLY.replaceAll('\n', '\r\n')]) {
    let blocks: Token[] | undefined;
    for (let length = 1; length <= reply.length; length++) {
      const text = reply.slice(0, length);
      blocks = toBlocks(text, blocks);
      expect(JSON.stringify(blocks), text).toBe(JSON.stringify(toBlocks(text)));
    }
  }
});

test('a table of millions of cells is left plain', () => {
  expect(toBlocks(`${'|a'.repeat(3000)}\n${'|-'.repeat(3000)}\n${'x\n'.repeat(1000)}`)).toBeUndefined();
});
