import type { ComponentChildren } from 'preact';
import { t } from '../../i18n';
import { mayOperate } from '../../state/access';
import { Problem } from '../../ui/controls';
import type { Action } from '../../ui/hooks';
import { guardComposition, shortcut } from '../../ui/keys';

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
  const onKeyDown = (event: KeyboardEvent): void => {
    guardComposition(event);
    // Enter on a button or a link is theirs, and a key that is held must not answer the next request too.
    const isTheirs = event.key === 'Enter' && event.target !== event.currentTarget;
    const act = mayOperate.value && !event.repeat && !isTheirs && keys.get(shortcut(event) ?? '');
    if (!act) return;
    event.preventDefault();
    act();
  };
  const submit = (event: Event): void => {
    event.preventDefault();
    onSubmit();
  };
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the card takes the focus so that single keys can answer it
    <form class="request" tabIndex={0} aria-label={label} onKeyDown={onKeyDown} onSubmit={submit}>
      {header}
      <div class="request-body">{children}</div>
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
  const click = (event: MouseEvent): void => (event.detail > 1 ? event.preventDefault() : onClick?.());
  return (
    <button
      type={onClick ? 'button' : 'submit'}
      class={`button ${variant}`}
      aria-keyshortcuts={hint}
      data-key={hint}
      disabled={disabled}
      onClick={click}
    >
      {label}
    </button>
  );
}
