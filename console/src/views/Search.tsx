import { useSignal } from '@preact/signals';
import { Search as SearchIcon, SearchX, X } from 'lucide-preact';
import { useEffect, useLayoutEffect } from 'preact/hooks';
import type { SearchHit, SearchPage, SearchQuery } from '../api/resources';
import { server } from '../api/rest';
import { t } from '../i18n';
import { go, href, replace, route } from '../router';
import { useConnection } from '../state/connection';
import { Marked } from '../text/matches';
import { Ago, Empty, Form, Problem } from '../ui/controls';
import { Checkbox, Input } from '../ui/fields';
import { useAction, useDocumentEvent, useLoaded } from '../ui/hooks';
import { isComposing, moveFocus } from '../ui/keys';
import { Column, Page } from './shell/Page';

const TYPING_PAUSE_MS = 200;
const CATCH_UP_MS = 1500;

const isBehind = ({ index_state: index }: SearchPage): boolean =>
  index.state === 'building' || Boolean(index.stale);

function Hit({ hit, words }: { hit: SearchHit; words: string }) {
  const workspace = useConnection().catalogue.workspaces.value.get(hit.workspace_id);
  const spot = hit.turn === undefined ? undefined : { turn: hit.turn, step: hit.step_id, words };
  return (
    <a class="card hit" href={href({ view: 'session', id: hit.session_id, agent: hit.agent_id, spot })}>
      <span class="line">
        <strong class="grow">{hit.session_title || t().session.untitled}</strong>
        <Ago time={hit.time} />
      </span>
      <span class="snippet">
        <Marked text={hit.snippet} words={words} />
      </span>
      <small>{[workspace?.name, t().search.roles[hit.role]].filter(Boolean).join(' · ')}</small>
    </a>
  );
}

function Results({ query, first }: { query: SearchQuery; first: SearchPage }) {
  const [later, action] = [useSignal<SearchPage[]>([]), useAction()];
  const { page_token } = later.value.at(-1) ?? first;
  const hits = [first, ...later.value].flatMap((page) => page.items);
  const loadMore = async (): Promise<void> => {
    later.value = [...later.value, await server.search({ ...query, page_token })];
  };
  return (
    <>
      {(first.incomplete || isBehind(first)) && <p class="note">{t().search.partial}</p>}
      {hits.map((hit, place) => (
        <Hit key={place} hit={hit} words={query.query} />
      ))}
      {!hits.length && <Empty icon={SearchX} title={t().search.nothing} />}
      <Problem>{action.problem.value}</Problem>
      {page_token && (
        <button type="button" class="button" onClick={() => action.run(loadMore)}>
          {t().common.showMore}
        </button>
      )}
    </>
  );
}

export function Search({ words, sessionId }: { words: string; sessionId?: string }) {
  const [typed, isExact, withTools] = [useSignal(words), useSignal(false), useSignal(false)];
  // The browser's own buttons can lead from one search to another.
  useLayoutEffect(() => {
    const follow = (): void => {
      const place = route.peek();
      if (place.view === 'search') typed.value = place.words ?? '';
    };
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  useDocumentEvent('keydown', (event) => {
    if ((event.key !== 'ArrowDown' && event.key !== 'ArrowUp') || isComposing(event)) return;
    event.preventDefault();
    moveFocus(
      document.querySelectorAll<HTMLElement>('[type=search], .hit'),
      event.key === 'ArrowDown' ? 1 : -1,
    );
  });

  const query: SearchQuery = {
    query: typed.value.trim(),
    mode: isExact.value ? 'literal' : 'terms',
    container: { session_id: sessionId },
    include_tool_calls: withTools.value,
  };
  const submissions = useSignal(0);
  const key = JSON.stringify([query, submissions.value]);
  const search = async () => {
    // The address holds the words, so that going back from a hit shows the list again.
    if (location.hash.startsWith('#/search'))
      replace({ view: 'search', words: query.query, session: sessionId });
    return query.query ? { query, page: await server.search(query) } : undefined;
  };
  const { data, problem } = useLoaded(search, key, TYPING_PAUSE_MS);
  useEffect(() => {
    if (!data || !isBehind(data.page)) return undefined;
    const timer = setTimeout(() => submissions.value++, CATCH_UP_MS);
    return () => clearTimeout(timer);
  }, [data]);
  const session = useConnection().catalogue.sessions.value.get(sessionId ?? '');

  return (
    <Page title={t().nav.search}>
      <Column>
        <Form class="stack" onSubmit={() => submissions.value++}>
          <div class="search-box">
            <SearchIcon />
            <Input
              type="search"
              value={typed}
              aria-label={t().nav.search}
              placeholder={t().search.placeholder}
              focused
            />
          </div>
          <div class="actions">
            <Checkbox label={t().search.exact} checked={isExact} />
            <Checkbox label={t().search.withTools} checked={withTools} />
            {sessionId && (
              <button type="button" class="chip" onClick={() => go({ view: 'search', words: query.query })}>
                <span>{t().search.within(session?.title || t().session.untitled)}</span>
                <X />
              </button>
            )}
          </div>
        </Form>
        <Problem>{problem}</Problem>
        {data && <Results key={JSON.stringify(data.query)} query={data.query} first={data.page} />}
        {!data && !problem && (
          <Empty icon={SearchIcon} title={t().search.idle}>
            {t().search.idleHint}
          </Empty>
        )}
      </Column>
    </Page>
  );
}
