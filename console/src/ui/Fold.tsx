import { useSignal } from '@preact/signals';
import { ChevronRight } from 'lucide-preact';
import type { ComponentChildren } from 'preact';

interface Props {
  class: string;
  summary: ComponentChildren;
  /** Holds until the user opens or closes it. */
  startsOpen?: boolean;
  /** Called only while it is open, so what is folded away costs nothing. */
  children(): ComponentChildren;
}

export function Fold({ class: variant, summary, startsOpen = false, children }: Props) {
  const chosen = useSignal<boolean>();
  const isOpen = chosen.value ?? startsOpen;
  const toggle = (): void => {
    chosen.value = !isOpen;
  };
  return (
    <div class={`fold ${variant}`}>
      <button type="button" class="fold-head" aria-expanded={isOpen} onClick={toggle}>
        {summary}
        <ChevronRight class="chevron" />
      </button>
      {isOpen && <div class="fold-body">{children()}</div>}
    </div>
  );
}
