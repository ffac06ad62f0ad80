// biome-ignore-all lint/suspicious/noControlCharactersInRegex: finding them is this file's job

/** Joiners and the emoji selector stay, since ordinary writing needs them. */
const INVISIBLE = /(?![\t\n]|\u200c|\u200d|\ufe0f)[\p{Cc}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;
const TERMINAL_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([A-Z])/g;

/** Spells out the characters that could make a command or a path look like another. */
export const spelledOut = (text: string): string =>
  text.replace(INVISIBLE, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);

/** A command's output without colours, and with each line as it was last redrawn. */
export function outputLines(output: string): string[] {
  const lines = output.replace(TERMINAL_SEQUENCE, '').trimEnd().split('\n');
  return lines.map((line) => line.split('\r').findLast(Boolean) ?? '');
}
