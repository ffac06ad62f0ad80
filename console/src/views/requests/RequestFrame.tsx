import { ArrowDown } from 'lucide-preact';
import type { ComponentChildren } from 'preact';
import { useRef } from 'preact/hooks';
import { t } from '../../i18n';
import { mayOperate } from '../../state/access';
import { Problem } from '../../ui/controls';
import type { Action } from '../../ui/hooks';
import { guardComposition, isByPointer, isSecondClick, shortcut } from '../../ui/keys';
import { haveCardsShifted, useHasMoreBelow, usePause } from './guards';

export interface FormProps<Asked> {
  asked: Asked;
  header: ComponentChildren;
  action: Action;
}

interface Props {
  label: string;
  header: ComponentChildren;
  controls: ComponentChildren;
  action: Action;
  /** What a key does while the focus is in the card. */
  keys: ReadonlyMap<string, () => void>;
  onSubmit(): void;
  children: ComponentChildren;
}

export function RequestFrame({ label, header, controls, action, keys, onSubmit, children }: Props) {
  const [body, pause] = [useRef<HTMLDivElement>(null), usePause()];
  const hasMoreBelow = useHasMoreBelow(body);
  const onFocusIn = ({ relatedTarget: from, currentTarget: card }: FocusEvent): void => {
    if (!(from instanceof Node && card instanceof Node && card.contains(from))) pause.restart();
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    guardComposition(event);
    // Enter on a button or a link is theirs, and a key that is held must not answer the next request too.
    const isTheirs = event.key === 'Enter' && event.target !== event.currentTarget;
    const key = shortcut(event) ?? '';
    const act = mayOperate.value && !event.repeat && !isTheirs && keys.get(key);
    if (act && pause.isOver.value) {
      event.preventDefault();
      act();
    } else if (key.length === 1 && event.target === event.currentTarget) {
      // Someone is typing, and takes the focus to be elsewhere.
      pause.restart();
    }
  };
  const submit = (event: Event): void => {
    event.preventDefault();
    onSubmit();
  };
  return (
    <form
      class={`request ${pause.isOver.value ? 'takes-keys' : ''}`}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: the card takes the focus so that single keys can answer it
      tabIndex={0}
      aria-label={label}
      onFocusIn={onFocusIn}
      onKeyDown={onKeyDown}
      onSubmit={submit}
    >
      {header}
      <div class="request-window">
        <div ref={body} class="request-body">
          {children}
        </div>
        {hasMoreBelow && (
          <span class="badge warning more-below">
            <ArrowDown />
            {t().requests.moreBelow}
          </span>
        )}
      </div>
      <Problem>{action.problem.value}</Problem>
      {mayOperate.value ? <div class="actions">{controls}</div> : <p class="note">{t().requests.readOnly}</p>}
    </form>
  );
}

interface KeyedProps {
  label: string;
  hint?: string;
  class?: string;
  disabled?: boolean;
  /** Without this, the button submits the form. */
  onClick?(): void;
}

export function KeyedButton({ label, hint, class: variant = '', disabled, onClick }: KeyedProps) {
  // The next request may take this one's place between the two halves of a double click.
  const click = (event: MouseEvent): void =>
    isSecondClick(event) || (isByPointer(event) && haveCardsShifted.peek())
      ? event.preventDefault()
      : onClick?.();
  return (
    <button
      type={onClick ? 'button' : 'submit'}
      class={`button ${variant}`}
      aria-keyshortcuts={hint}
      data-key={hint}
      disabled={disabled}
      aria-disabled={haveCardsShifted.value || undefined}
      onClick={click}
    >
      {label}
    </button>
  );
}
