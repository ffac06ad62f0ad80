import { useSignal } from '@preact/signals';
import { Check, CircleAlert, Copy, LoaderCircle, type LucideIcon } from 'lucide-preact';
import type { ComponentChildren } from 'preact';
import { ago, dateTime } from '../format';
import { t } from '../i18n';
import { now } from '../state/appearance';
import { guardComposition } from './keys';

interface IconButtonProps {
  icon: LucideIcon;
  label: string;
  onClick(event: MouseEvent): void;
  class?: string;
  disabled?: boolean;
}

export function IconButton({ icon: Icon, label, class: variant = '', ...rest }: IconButtonProps) {
  return (
    <button type="button" class={`icon-button ${variant}`} aria-label={label} title={label} {...rest}>
      <Icon />
    </button>
  );
}

/** Draws nothing where the browser gives pages no clipboard, as without TLS. */
export function CopyButton({ text }: { text: string }) {
  const isCopied = useSignal(false);
  if (!navigator.clipboard) return null;
  const copy = async (): Promise<void> => {
    await navigator.clipboard.writeText(text);
    isCopied.value = true;
    setTimeout(() => {
      isCopied.value = false;
    }, 1500);
  };
  return (
    <IconButton class="small" icon={isCopied.value ? Check : Copy} label={t().common.copy} onClick={copy} />
  );
}

export const Spinner = () => <LoaderCircle class="spinner" />;

export function Ago({ time }: { time: string | number }) {
  return <time title={dateTime(time)}>{ago(time, Math.max(now.value, Date.now()))}</time>;
}

export function Problem({ children }: { children: ComponentChildren }) {
  if (!children) return null;
  return (
    <p class="problem" role="alert">
      <CircleAlert />
      <span>{children}</span>
    </p>
  );
}

interface EmptyProps {
  icon: LucideIcon;
  title: string;
  children?: ComponentChildren;
}

export function Empty({ icon: Icon, title, children }: EmptyProps) {
  return (
    <div class="empty">
      <Icon />
      <h2>{title}</h2>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Loading({ obstacle }: { obstacle?: string }) {
  return (
    <div class="empty loading">
      <Spinner />
      <p>{obstacle || t().common.loading}</p>
    </div>
  );
}

interface FormProps {
  onSubmit(): void;
  class?: string;
  children: ComponentChildren;
}

export function Form({ onSubmit, ...rest }: FormProps) {
  const submit = (event: Event): void => {
    event.preventDefault();
    onSubmit();
  };
  return <form onSubmit={submit} onKeyDown={guardComposition} {...rest} />;
}
