import { Inbox } from 'lucide-preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Interaction } from '../../api/messages';
import { baseName } from '../../format';
import { t } from '../../i18n';
import { href } from '../../router';
import { mayOperate } from '../../state/access';
import { useConnection } from '../../state/connection';
import { keyOf } from '../../state/inbox';
import { Ago, Empty, Loading } from '../../ui/controls';
import { useDocumentEvent } from '../../ui/hooks';
import { hasKeyboard, moveFocus, shortcut } from '../../ui/keys';
import { Column, Page } from '../shell/Page';
import { RequestCard } from './RequestCard';
import { Verdict } from './Verdict';

const cards = (): HTMLElement[] => [...document.querySelectorAll<HTMLElement>('.request')];

function Source({ asked }: { asked: Interaction }) {
  const session = useConnection().catalogue.sessions.value.get(asked.session_id);
  return (
    <a class="source" href={href({ view: 'session', id: asked.session_id, agent: asked.agent_id })}>
      {session && `${baseName(session.metadata.cwd)} · `}
      {session?.title || t().session.untitled}
    </a>
  );
}

function Settled({ asked }: { asked: Interaction }) {
  return (
    <li class="card actions">
      <div class="grow two-lines">
        <strong>
          {asked.kind === 'approval' ? asked.request.action : asked.request.questions[0]?.question}
        </strong>
        <small>
          <Source asked={asked} /> · <Ago time={asked.timestamp} />
        </small>
      </div>
      <Verdict asked={asked} />
    </li>
  );
}

export function InboxView() {
  const { inbox, catalogue } = useConnection();
  const [waiting, settled, words] = [inbox.waiting.value, inbox.settled.value, t().inbox];
  useDocumentEvent('keydown', (event) => {
    const key = shortcut(event);
    if (key === 'j' || key === 'k') moveFocus(cards(), key === 'j' ? 1 : -1);
  });

  // A card takes the focus by itself only after this user's answer. A key must not land on a request because a
  // colleague was quicker, or because an "i" in a sentence that missed the composer led here.
  const next = useRef<{ place: number; after: string } | null>(null);
  useLayoutEffect(() => {
    const [wanted, all] = [next.current, cards()];
    if (!wanted || waiting.some((asked) => keyOf(asked) === wanted.after)) return;
    next.current = null;
    (all[wanted.place] ?? all.at(-1))?.focus();
  }, [waiting]);

  return (
    <Page title={t().nav.inbox} subtitle={waiting.length ? words.count(waiting.length) : undefined}>
      <Column>
        {waiting.map((asked, place) => (
          <RequestCard
            key={keyOf(asked)}
            asked={asked}
            onAnswer={(sending) => {
              next.current = { place, after: keyOf(asked) };
              sending.catch(() => {
                next.current = null;
              });
            }}
          >
            <Source asked={asked} />
          </RequestCard>
        ))}
        {waiting.length > 0 && mayOperate.value && hasKeyboard() && <p class="note">{words.keysHint}</p>}
        {!catalogue.isLoaded.value && <Loading />}
        {catalogue.isLoaded.value && !waiting.length && (
          <Empty icon={Inbox} title={words.empty}>
            {words.emptyHint}
          </Empty>
        )}
        {settled.length > 0 && (
          <>
            <h2 class="section">{words.settled}</h2>
            <ul class="stack tight" aria-label={words.settled}>
              {settled.map((asked) => (
                <Settled key={keyOf(asked)} asked={asked} />
              ))}
            </ul>
          </>
        )}
      </Column>
    </Page>
  );
}
