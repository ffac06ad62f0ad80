// biome-ignore-all lint/suspicious/noControlCharactersInRegex: finding them is this file's job

const INVISIBLE = /[\0-\x08\v-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]/g;
const TERMINAL_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([A-Z])/g;

/** Spells out the characters that could make a command or a path look like another. */
export const spelledOut = (text: string): string =>
  text.replace(INVISIBLE, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);

/** A command's output without colours, and with each line as it was last redrawn. */
export function outputLines(output: string): string[] {
  const lines = output.replace(TERMINAL_SEQUENCE, '').trimEnd().split('\n');
  return lines.map((line) => line.split('\r').findLast(Boolean) ?? '');
}
