import { useSignal } from '@preact/signals';
import type { ComponentChildren } from 'preact';
import { useRef } from 'preact/hooks';
import { set, useDocumentEvent } from './hooks';
import { moveFocus } from './keys';

interface Props {
  label: string;
  trigger: ComponentChildren;
  class: string;
  children: ComponentChildren;
}

/** A panel under or over a button. It closes on Escape, on a click outside, and when one of its items is used. */
export function Popover({ label, trigger, class: variant, children }: Props) {
  const isOpen = useSignal(false);
  const [root, button] = [useRef<HTMLDivElement>(null), useRef<HTMLButtonElement>(null)];
  const close = (): void => {
    isOpen.value = false;
    button.current?.focus();
  };
  const closeIfOutside = ({ target }: Event): void => {
    if (target instanceof Node && !root.current?.contains(target)) isOpen.value = false;
  };
  useDocumentEvent('pointerdown', closeIfOutside);
  useDocumentEvent('focusin', closeIfOutside);
  useDocumentEvent('click', ({ target }) => {
    if (isOpen.value && target instanceof Element && target.closest('.panel :is(a, button)')) close();
  });
  useDocumentEvent('keydown', (event) => {
    if (!isOpen.value) return;
    if (event.key === 'Escape') close();
    if (event.key !== 'ArrowDown' && event.key !== 'ArrowUp') return;
    event.preventDefault();
    const items = root.current?.querySelectorAll<HTMLElement>('.panel :is(a, button:enabled)');
    moveFocus(items ?? [], event.key === 'ArrowDown' ? 1 : -1);
  });
  return (
    <div ref={root} class={`popover ${variant}`}>
      <button
        ref={button}
        type="button"
        class="icon-button"
        aria-label={label}
        title={label}
        aria-expanded={isOpen.value}
        onClick={() => set(isOpen)(!isOpen.value)}
      >
        {trigger}
      </button>
      {isOpen.value && <div class="panel">{children}</div>}
    </div>
  );
}
