import { type ReadonlySignal, type Signal, useSignal } from '@preact/signals';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import { messageOf } from '../api/http';

/** A handler that stores what it is given. */
export const set =
  <Value>(target: Signal<Value>) =>
  (value: Value): void => {
    target.value = value;
  };

export interface Action {
  isBusy: ReadonlySignal<boolean>;
  problem: ReadonlySignal<string>;
  /** Does nothing while earlier work is under way. */
  run(work: () => Promise<unknown>): void;
}

export function useAction(): Action {
  const [isBusy, problem] = [useSignal(false), useSignal('')];
  const run = async (work: () => Promise<unknown>): Promise<void> => {
    if (isBusy.peek()) return;
    isBusy.value = true;
    problem.value = '';
    try {
      await work();
    } catch (error) {
      problem.value = messageOf(error);
    } finally {
      isBusy.value = false;
    }
  };
  return { isBusy, problem, run };
}

export interface Loaded<Data> {
  data?: Data;
  problem?: string;
}

/** Loads again when `key` changes, after `delayMs`. The last result stays until the next replaces it. */
export function useLoaded<Data>(load: () => Promise<Data>, key: unknown, delayMs = 0): Loaded<Data> {
  const loaded = useSignal<Loaded<Data>>({});
  useEffect(() => {
    let isCurrent = true;
    const timer = setTimeout(async () => {
      const outcome = await load().then(
        (data) => ({ data }),
        (error) => ({ problem: messageOf(error) }),
      );
      if (isCurrent) loaded.value = outcome;
    }, delayMs);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [key]);
  return loaded.value;
}

export function useDocumentEvent<Name extends keyof DocumentEventMap>(
  name: Name,
  handle: (event: DocumentEventMap[Name]) => void,
): void {
  const latest = useRef(handle);
  latest.current = handle;
  // A plain effect waits for the next paint, and would miss a key that comes before it.
  useLayoutEffect(() => {
    const listener = (event: DocumentEventMap[Name]): void => latest.current(event);
    document.addEventListener(name, listener);
    return () => document.removeEventListener(name, listener);
  }, [name]);
}
