import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';
import { t } from '../i18n';
import { Form, Problem } from './controls';
import { useAction } from './hooks';

interface Props {
  title: string;
  confirm: string;
  isDestructive?: boolean;
  onConfirm(): Promise<unknown>;
  onClose(): void;
  children: ComponentChildren;
}

/** Stays open, with the reason, if what was confirmed fails. */
export function Dialog({ title, confirm, isDestructive, onConfirm, onClose, children }: Props) {
  const [dialog, action, titleId] = [useRef<HTMLDialogElement>(null), useAction(), useId()];
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = (): void => dialog.current?.close();
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={onClose}>
      <Form class="stack" onSubmit={() => action.run(() => onConfirm().then(close))}>
        <h2 id={titleId}>{title}</h2>
        {children}
        <Problem>{action.problem.value}</Problem>
        <div class="actions end">
          <button type="button" class="button" onClick={close}>
            {t().common.cancel}
          </button>
          <button
            type="submit"
            class={`button ${isDestructive ? 'danger' : 'primary'}`}
            disabled={action.isBusy.value}
          >
            {confirm}
          </button>
        </div>
      </Form>
    </dialog>
  );
}
