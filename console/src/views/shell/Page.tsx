import { signal } from '@preact/signals';
import { Menu, WifiOff } from 'lucide-preact';
import type { ComponentChildren } from 'preact';
import { useEffect } from 'preact/hooks';
import { t } from '../../i18n';
import { useConnection } from '../../state/connection';
import { IconButton } from '../../ui/controls';
import { set } from '../../ui/hooks';

/** On a narrow screen the sidebar is a drawer. */
export const isDrawerOpen = signal(false);
matchMedia('(width <= 760px)').addEventListener('change', () => set(isDrawerOpen)(false));

interface Props {
  title: string;
  subtitle?: string;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, subtitle, actions, children }: Props) {
  const connection = useConnection();
  const waiting = connection.inbox.waiting.value.length;
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ''}${title} · Myelin`;
  }, [title, waiting]);
  return (
    <>
      <header class="top-bar">
        <IconButton
          class={`drawer-button ${waiting ? 'flagged' : ''}`}
          icon={Menu}
          label={t().nav.menu}
          onClick={() => set(isDrawerOpen)(true)}
        />
        <div class="titles">
          <h1>{title}</h1>
          {subtitle && <p>{subtitle}</p>}
        </div>
        {actions}
      </header>
      <div role="status">
        {connection.isOffline.value && (
          <div class="offline">
            <WifiOff />
            {t().nav.offline}
            <button type="button" class="link" onClick={() => connection.reconnect()}>
              {t().common.retry}
            </button>
          </div>
        )}
      </div>
      {children}
    </>
  );
}

export function Column({ class: variant = '', children }: { class?: string; children: ComponentChildren }) {
  return (
    <div class="scroll">
      <div class={`column stack ${variant}`}>{children}</div>
    </div>
  );
}
