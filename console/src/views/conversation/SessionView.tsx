import { ChartGantt, MessageSquare, MessageSquareOff } from 'lucide-preact';
import { useEffect, useLayoutEffect, useMemo } from 'preact/hooks';
import { Code, hasCode } from '../../api/http';
import { MAIN_AGENT } from '../../api/messages';
import { baseName } from '../../format';
import { t } from '../../i18n';
import { href, type Route } from '../../router';
import { useConnection } from '../../state/connection';
import { Conversation } from '../../state/conversation';
import { Empty, Loading } from '../../ui/controls';
import { Dock } from '../composer/Dock';
import { Inspector } from '../inspector/Inspector';
import { Page } from '../shell/Page';
import { FolderContext } from './CallDetails';
import { SessionMenu } from './SessionMenu';
import { Transcript } from './Transcript';
import { Viewport } from './viewport';

type SessionRoute = Extract<Route, { view: 'session' }>;

export function SessionView({ place }: { place: SessionRoute }) {
  const { id, agent = MAIN_AGENT, inspect, spot } = place;
  const { catalogue, conversationLink } = useConnection();
  const conversation = useMemo(() => new Conversation(conversationLink, id, agent), []);
  const viewport = useMemo(() => new Viewport(), [inspect]);
  useLayoutEffect(() => {
    conversation.open();
    return () => conversation.close();
  }, []);

  // The list holds only recent sessions, and loses one that is deleted.
  const session = catalogue.sessions.value.get(id);
  useEffect(() => {
    if (session || !catalogue.isLoaded.value) return;
    catalogue.load(id).catch((error) => {
      if (hasCode(error, Code.noSuchSession)) conversation.isMissing.value = true;
    });
  }, [session, catalogue.isLoaded.value, conversation.timeline.value]);

  const [words, timeline] = [t().session, conversation.timeline.value];
  if (conversation.isMissing.value) {
    return (
      <Page title={words.missing}>
        <Empty icon={MessageSquareOff} title={words.missing}>
          {words.missingHint}
        </Empty>
      </Page>
    );
  }

  const actions = (
    <>
      <a
        class="button plain"
        href={href({ view: 'session', id, agent, inspect: inspect ? undefined : 'timeline' })}
        aria-label={inspect ? words.conversation : words.inspect}
      >
        {inspect ? <MessageSquare /> : <ChartGantt />}
        <span class="wide-only">{inspect ? words.conversation : words.inspect}</span>
      </a>
      {session && agent === MAIN_AGENT && <SessionMenu session={session} conversation={conversation} />}
    </>
  );
  const content = () => {
    if (!timeline) return <Loading obstacle={conversation.obstacle.value} />;
    if (inspect) return <Inspector conversation={conversation} timeline={timeline} tab={inspect} />;
    return (
      <>
        <Transcript conversation={conversation} timeline={timeline} viewport={viewport} spot={spot} />
        <Dock conversation={conversation} session={session} onSent={() => viewport.follow()} />
      </>
    );
  };
  const subagent = `${words.subagent} · ${conversation.agent.value?.profile.kind || agent}`;
  return (
    <Page
      title={session ? session.title || words.untitled : t().common.loading}
      subtitle={agent === MAIN_AGENT ? session && baseName(session.metadata.cwd) : subagent}
      actions={actions}
    >
      <FolderContext value={session?.metadata.cwd}>{content()}</FolderContext>
    </Page>
  );
}
