/** Loaded with the first piece of code, since the grammars outweigh the rest of the console. */

import type { RootContent } from 'hast';
import { common, createLowlight } from 'lowlight';

export interface Span {
  text: string;
  class?: string;
}

const lowlight = createLowlight(common);

function flatten(nodes: RootContent[], inherited?: string): Span[] {
  return nodes.flatMap((node) => {
    if (node.type === 'text') return { text: node.value, class: inherited };
    if (node.type !== 'element') return [];
    const { className } = node.properties;
    return flatten(node.children, Array.isArray(className) ? className.join(' ') : inherited);
  });
}

export function highlight(code: string, language: string): Span[] | undefined {
  return lowlight.registered(language) ? flatten(lowlight.highlight(language, code).children) : undefined;
}
