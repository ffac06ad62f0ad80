/** All that lies under a conversation. */

import { MAIN_AGENT, type SessionState } from '../../api/messages';
import type { Prompt, Session } from '../../api/resources';
import { prompts, sessions } from '../../api/rest';
import { t } from '../../i18n';
import { href } from '../../router';
import { mayOperate } from '../../state/access';
import { useConnection } from '../../state/connection';
import type { Conversation } from '../../state/conversation';
import { Draft } from '../../state/draft';
import { keyOf } from '../../state/inbox';
import { attempt } from '../../ui/Toasts';
import { RequestCard } from '../requests/RequestCard';
import { Composer, type Urgency } from './Composer';
import { Tray } from './Tray';
import { UsageMeter } from './UsageMeter';

interface Props {
  conversation: Conversation;
  session?: Session;
  onSent(): void;
}

function Controls({ conversation, session, onSent, state }: Props & { state: SessionState }) {
  const { sessionId: id, agentId } = conversation;
  const { config } = useConnection();
  if (agentId !== MAIN_AGENT) {
    return (
      <div class="card line">
        <span class="grow wrap">{t().session.subagentNote}</span>
        <a class="button" href={href({ view: 'session', id })}>
          {t().session.backToMain}
        </a>
      </div>
    );
  }
  if (!mayOperate.value || session?.archived) {
    return (
      <div class="card line">
        <span class="grow wrap">{session?.archived ? t().session.archived : t().session.readOnly}</span>
        <UsageMeter state={state} />
        {mayOperate.value && (
          <button type="button" class="button" onClick={() => attempt(sessions.act(id, 'restore'))}>
            {t().archive.restore}
          </button>
        )}
      </div>
    );
  }
  const send = async (prompt: Prompt, urgency: Urgency): Promise<void> => {
    const accepted = await prompts.submit(id, prompt);
    onSent();
    if (urgency === 'steer' && accepted?.status === 'queued')
      attempt(prompts.act(id, prompt.prompt_id, 'steer'));
  };
  // The session also counts as running while only a background task is.
  const isWorking = conversation.agent.value?.status === 'running' || state.status === 'compacting';
  return (
    <Composer
      draft={Draft.of(id)}
      settings={{
        model: state.model ?? config.value.default_model ?? '',
        thinking: state.thinking_effort,
        permission_mode: state.permission,
        plan_mode: Boolean(state.modes?.plan),
      }}
      onConfigure={(change) => attempt(sessions.configure(id, change))}
      onSend={send}
      onStop={isWorking ? () => attempt(sessions.act(id, 'abort')) : undefined}
    >
      <UsageMeter state={state} />
    </Composer>
  );
}

export function Dock(props: Props) {
  const { sessionId, timeline, session: state } = props.conversation;
  const [next, ...later] = useConnection().inbox.waiting.value.filter(
    (asked) => asked.session_id === sessionId,
  );
  return (
    <div class="dock column">
      {timeline.value && <Tray timeline={timeline.value} />}
      {next && (
        <RequestCard key={keyOf(next)} asked={next}>
          {later.length > 0 && <a href={href({ view: 'inbox' })}>{t().requests.more(later.length)}</a>}
        </RequestCard>
      )}
      {state.value && <Controls {...props} state={state.value} />}
    </div>
  );
}
