import { useSignal } from '@preact/signals';
import { Archive, Folder, Inbox, type LucideIcon, Plus, Search, Settings, SquarePen } from 'lucide-preact';
import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Session } from '../../api/resources';
import { t } from '../../i18n';
import { href, type Route, route } from '../../router';
import { identity, mayOperate } from '../../state/access';
import type { Group } from '../../state/catalogue';
import { useConnection } from '../../state/connection';
import { Ago, Spinner } from '../../ui/controls';
import { set, useDocumentEvent } from '../../ui/hooks';
import { attempt } from '../../ui/Toasts';
import { isDrawerOpen } from './Page';

const FIRST_SHOWN = 6;
const MORE_SHOWN = 20;

function NavLink(props: { to: Route; icon: LucideIcon; label: string; children?: ComponentChildren }) {
  return (
    <a class="nav-link" href={href(props.to)} aria-current={route.value.view === props.to.view && 'page'}>
      <props.icon />
      <span class="grow">{props.label}</span>
      {props.children}
    </a>
  );
}

function Activity({ session }: { session: Session }) {
  if (session.pending_interaction !== 'none') {
    return <span class="badge warning">{t().activity[session.pending_interaction]}</span>;
  }
  if (session.busy) {
    return (
      <span role="img" aria-label={t().activity.running}>
        <Spinner />
      </span>
    );
  }
  if (session.last_turn_reason === 'failed') return <span class="badge danger">{t().activity.failed}</span>;
  return <Ago time={session.updated_at} />;
}

function Workspace({ group, openId }: { group: Group; openId?: string }) {
  const { catalogue } = useConnection();
  const limit = useSignal(FIRST_SHOWN);
  const shown = group.sessions.filter(({ id, busy }, place) => place < limit.value || busy || id === openId);
  const showMore = (): void => {
    limit.value += MORE_SHOWN;
    if (group.mayHaveMore && group.sessions.length < limit.value) attempt(catalogue.loadMore(group.id));
  };
  return (
    <section class="workspace" aria-label={group.name}>
      <header title={group.root}>
        <Folder />
        <h2 class="grow">{group.name}</h2>
        {mayOperate.value && (
          <a
            class="icon-button small"
            href={href({ view: 'new', folder: group.root })}
            aria-label={t().nav.newIn(group.name)}
          >
            <Plus />
          </a>
        )}
      </header>
      {shown.map((session) => (
        <a
          key={session.id}
          class="nav-link"
          href={href({ view: 'session', id: session.id })}
          aria-current={session.id === openId && 'page'}
        >
          <span class="grow">{session.title || t().session.untitled}</span>
          <Activity session={session} />
        </a>
      ))}
      {(shown.length < group.sessions.length || group.mayHaveMore) && (
        <button type="button" class="nav-link quiet" onClick={showMore}>
          {t().common.showMore}
        </button>
      )}
    </section>
  );
}

export function Sidebar() {
  const { catalogue, inbox } = useConnection();
  const [place, words, waiting] = [route.value, t().nav, inbox.waiting.value.length];
  const nav = useRef<HTMLElement>(null);
  useDocumentEvent('click', ({ target }) => {
    if (target instanceof Element && target.closest('.sidebar a')) isDrawerOpen.value = false;
  });
  useLayoutEffect(() => {
    if (isDrawerOpen.value) nav.current?.querySelector('a')?.focus();
  }, [isDrawerOpen.value]);
  return (
    <>
      <nav ref={nav} class={`sidebar ${isDrawerOpen.value ? 'open' : ''}`} aria-label={words.menu}>
        <div class="brand">
          <img src="icon.svg" alt="" width={24} height={24} />
          <span class="grow">Myelin</span>
          {!mayOperate.value && <span class="badge">{words.readOnly}</span>}
        </div>
        {mayOperate.value && <NavLink to={{ view: 'new' }} icon={SquarePen} label={words.newSession} />}
        <NavLink to={{ view: 'inbox' }} icon={Inbox} label={words.inbox}>
          {waiting > 0 && <span class="badge count">{waiting}</span>}
        </NavLink>
        <NavLink to={{ view: 'search' }} icon={Search} label={words.search} />
        <div class="workspaces">
          {catalogue.groups.value.map((group) => (
            <Workspace
              key={group.id}
              group={group}
              openId={place.view === 'session' ? place.id : undefined}
            />
          ))}
          {catalogue.isLoaded.value && !catalogue.groups.value.length && (
            <p class="note">{words.noSessions}</p>
          )}
        </div>
        <NavLink to={{ view: 'archive' }} icon={Archive} label={words.archive} />
        <NavLink to={{ view: 'settings' }} icon={Settings} label={words.settings}>
          <small>{identity.value?.name}</small>
        </NavLink>
      </nav>
      {isDrawerOpen.value && (
        <button
          type="button"
          class="scrim"
          aria-label={t().common.close}
          onClick={() => set(isDrawerOpen)(false)}
        />
      )}
    </>
  );
}
