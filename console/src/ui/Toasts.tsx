import { signal } from '@preact/signals';
import { X } from 'lucide-preact';
import { messageOf } from '../api/http';
import { t } from '../i18n';
import { IconButton } from './controls';

const SHOWN_MS = 8000;
const MAX_SHOWN = 3;

interface Toast {
  text: string;
  tone: 'info' | 'danger';
}

const toasts = signal<Toast[]>([]);

function dismiss(toast: Toast): void {
  toasts.value = toasts.peek().filter((other) => other !== toast);
}

export function announce(text: string, tone: Toast['tone'] = 'info'): void {
  const toast = { text, tone };
  toasts.value = [...toasts.peek().filter((other) => other.text !== text), toast].slice(-MAX_SHOWN);
  setTimeout(() => dismiss(toast), SHOWN_MS);
}

/** Tells the user if the work fails. */
export function attempt(work: Promise<unknown>): void {
  work.catch((error) => announce(messageOf(error), 'danger'));
}

export function Toasts() {
  return (
    <div class="toasts" aria-live="polite">
      {toasts.value.map((toast) => (
        <div key={toast.text} class={`toast ${toast.tone}`}>
          <span>{toast.text}</span>
          <IconButton icon={X} label={t().common.close} onClick={() => dismiss(toast)} />
        </div>
      ))}
    </div>
  );
}
