import { t } from '../../i18n';
import { href, INSPECTOR_TABS, type InspectorTab } from '../../router';
import { identity } from '../../state/access';
import type { Conversation } from '../../state/conversation';
import type { Timeline } from '../../state/timeline';
import { Column } from '../shell/Page';
import { Channels } from './Channels';
import { Events } from './Events';
import { Timings } from './Timings';

interface Props {
  conversation: Conversation;
  timeline: Timeline;
  tab: InspectorTab;
}

export function Inspector({ conversation, timeline, tab }: Props) {
  const { sessionId: id, agentId: agent } = conversation;
  const tabs = INSPECTOR_TABS.filter((one) => one !== 'channels' || identity.value?.debug_endpoints);
  const shown = tabs.includes(tab) ? tab : 'timeline';
  return (
    <>
      <nav class="tabs" aria-label={t().session.inspect}>
        {tabs.map((inspect) => (
          <a
            key={inspect}
            href={href({ view: 'session', id, agent, inspect })}
            aria-current={inspect === shown && 'page'}
          >
            {t().inspector.tabs[inspect]}
          </a>
        ))}
      </nav>
      <Column key={shown} class="wide">
        {shown === 'timeline' && <Timings conversation={conversation} timeline={timeline} />}
        {shown === 'events' && <Events conversation={conversation} />}
        {shown === 'channels' && <Channels sessionId={id} agentId={agent} />}
      </Column>
    </>
  );
}
