/** What keeps a request from being answered unread. */

import { computed, type ReadonlySignal, signal, useSignal } from '@preact/signals';
import type { RefObject } from 'preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';

/** Longer than the gap between two keys of a word, or of a double tap. */
const PAUSE_MS = 400;
/** Long enough to see that a card has moved, and to hold back a click that was aimed at it. */
const SHIFT_MS = 800;
const END_SLACK_PX = 4;

const recentShifts = signal(0);

/** True for a moment after a request went away under the user, and others may have taken its place. */
export const haveCardsShifted = computed(() => recentShifts.value > 0);

export function noteShift(): void {
  recentShifts.value++;
  setTimeout(() => recentShifts.value--, SHIFT_MS);
}

/** `isOver` turns true once `restart` has not been called for a moment. */
export function usePause(): { isOver: ReadonlySignal<boolean>; restart(): void } {
  const [isOver, timer] = [useSignal(false), useRef<number | undefined>(undefined)];
  useEffect(() => () => clearTimeout(timer.current), []);
  const restart = (): void => {
    isOver.value = false;
    clearTimeout(timer.current);
    timer.current = setTimeout(() => {
      isOver.value = true;
    }, PAUSE_MS);
  };
  return { isOver, restart };
}

/** Whether a scrolling box hides something below. A phone draws no scroll bar that would say so. */
export function useHasMoreBelow(box: RefObject<HTMLElement | null>): boolean {
  const hasMore = useSignal(false);
  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return undefined;
    const check = (): void => {
      hasMore.value = element.scrollHeight - element.scrollTop - element.clientHeight > END_SLACK_PX;
    };
    const sizes = new ResizeObserver(check);
    for (const part of [element, ...element.children]) sizes.observe(part);
    element.addEventListener('scroll', check, { passive: true });
    return () => sizes.disconnect();
  }, []);
  return hasMore.value;
}
