import { useEffect, useErrorBoundary, useMemo } from 'preact/hooks';
import { messageOf, refused } from '../../api/http';
import { t } from '../../i18n';
import { go, type Route, route } from '../../router';
import { identity, mayOperate, obstacle } from '../../state/access';
import { Connection, ConnectionContext } from '../../state/connection';
import { Loading, Problem } from '../../ui/controls';
import { useDocumentEvent } from '../../ui/hooks';
import { shortcut } from '../../ui/keys';
import { Toasts } from '../../ui/Toasts';
import { Archive } from '../Archive';
import { SessionView } from '../conversation/SessionView';
import { NewSession } from '../NewSession';
import { InboxView } from '../requests/InboxView';
import { Search } from '../Search';
import { Settings } from '../settings/Settings';
import { isDrawerOpen } from './Page';
import { Sidebar } from './Sidebar';
import { SignIn } from './SignIn';

const SHORTCUTS = new Map<string | undefined, Route>([
  ['n', { view: 'new' }],
  ['i', { view: 'inbox' }],
  ['/', { view: 'search' }],
  ['?', { view: 'settings' }],
]);

function followShortcut(event: KeyboardEvent): void {
  if (event.key === 'Escape') isDrawerOpen.value = false;
  const isSearchChord = event.key === 'k' && (event.ctrlKey || event.metaKey);
  const target = SHORTCUTS.get(isSearchChord ? '/' : shortcut(event));
  if (!target || event.defaultPrevented) return;
  event.preventDefault();
  go(target);
}

function View() {
  const place = route.value;
  const [error, recover] = useErrorBoundary();
  useEffect(() => {
    if (error) recover();
  }, [place]);
  if (error) return <Problem>{`${t().errors.view} ${messageOf(error)}`}</Problem>;
  switch (place.view) {
    case 'new':
      return mayOperate.value ? <NewSession key={place.folder} folder={place.folder} /> : <InboxView />;
    case 'session':
      return <SessionView key={`${place.id}/${place.agent}`} place={place} />;
    case 'inbox':
      return <InboxView />;
    case 'search':
      return <Search words={place.words ?? ''} sessionId={place.session} />;
    case 'archive':
      return <Archive />;
    case 'settings':
      return <Settings />;
  }
}

function SignedIn() {
  const connection = useMemo(() => new Connection(), []);
  useEffect(() => () => connection.close(), [connection]);
  useDocumentEvent('keydown', followShortcut);
  return (
    <ConnectionContext value={connection}>
      <div class="app">
        <Sidebar />
        <main inert={isDrawerOpen.value}>
          <View />
        </main>
      </div>
      <Toasts />
    </ConnectionContext>
  );
}

export function App() {
  if (identity.value) return <SignedIn />;
  return refused.value ? <SignIn /> : <Loading obstacle={obstacle.value} />;
}
