import { signal } from '@preact/signals';
import type { ComponentChildren } from 'preact';
import { useMemo } from 'preact/hooks';
import { CopyButton } from '../ui/controls';
import { spelledOut } from './printable';

/** Longer code stays plain, since colouring it would hold up the page. */
const MAX_HIGHLIGHTED = 20_000;

const highlighter = signal<typeof import('./highlighter')>();
let isRequested = false;

function loadHighlighter(): void {
  if (isRequested) return;
  isRequested = true;
  import('./highlighter').then(
    (module) => {
      highlighter.value = module;
    },
    // Plain code is still readable.
    () => undefined,
  );
}

export function Highlighted({ code, language }: { code: string; language: string }): ComponentChildren {
  const isWanted = language !== '' && code.length <= MAX_HIGHLIGHTED;
  if (isWanted) loadHighlighter();
  const loaded = isWanted ? highlighter.value : undefined;
  return useMemo(() => {
    const spans = loaded?.highlight(code, language);
    return (
      spans?.map((span) => (span.class ? <span class={span.class}>{span.text}</span> : span.text)) ?? code
    );
  }, [loaded, code, language]);
}

export function CodeBlock({ code, language }: { code: string; language: string }) {
  return (
    <figure class="code-block">
      <figcaption>
        <span>{language}</span>
        <CopyButton text={code} />
      </figcaption>
      <pre>
        <code>
          <Highlighted code={code} language={language} />
        </code>
      </pre>
    </figure>
  );
}

export function Json({ value }: { value: unknown }) {
  return (
    <pre class="plain">
      <Highlighted code={spelledOut(JSON.stringify(value, null, 2) ?? '')} language="json" />
    </pre>
  );
}
