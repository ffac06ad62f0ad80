/** Safari ends a composition before it reports the Enter that ended it, and marks that key only by this code. */
const INPUT_METHOD_KEY = 229;

export const isComposing = (event: KeyboardEvent): boolean =>
  event.isComposing || event.keyCode === INPUT_METHOD_KEY;

/** The key, if it was pressed by itself and not in order to type. */
export function shortcut(event: KeyboardEvent): string | undefined {
  const isTyping =
    event.target instanceof Element &&
    event.target.closest('textarea, select, dialog, input:not([type=radio], [type=checkbox])');
  const isChord = event.ctrlKey || event.metaKey || event.altKey;
  return isTyping || isChord || isComposing(event) ? undefined : event.key;
}

/** Keeps the Enter that picks an input method's candidate from submitting a form. */
export function guardComposition(event: KeyboardEvent): void {
  if (event.key === 'Enter' && !event.isComposing && isComposing(event)) event.preventDefault();
}

/** Moves the focus by `step` among `stops`, from the one that holds it. */
export function moveFocus(stops: Iterable<HTMLElement>, step: 1 | -1): void {
  const all = [...stops];
  const current = all.findIndex((stop) => stop.contains(document.activeElement));
  all[Math.max(0, Math.min(all.length - 1, current + step))]?.focus();
}

export const isByPointer = (event: MouseEvent): boolean => event.detail > 0;

export const isSecondClick = (event: MouseEvent): boolean => event.detail > 1;

export const hasKeyboard = (): boolean => !matchMedia('(pointer: coarse)').matches;
