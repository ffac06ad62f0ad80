import type { ComponentChildren } from 'preact';
import { MAIN_AGENT } from '../../api/messages';
import { t } from '../../i18n';
import type { Waiting } from '../../state/inbox';
import { Ago } from '../../ui/controls';
import { type Action, useAction } from '../../ui/hooks';
import { ApprovalForm } from './ApprovalForm';
import { QuestionForm } from './QuestionForm';

interface Props {
  asked: Waiting;
  onAnswer?(sending: Promise<unknown>): void;
  children?: ComponentChildren;
}

/** An approval or a question that waits. Its keys work while the focus is in it. */
export function RequestCard({ asked, onAnswer, children }: Props) {
  const sending = useAction();
  const run: Action['run'] = (work) =>
    sending.run(() => {
      const answer = work();
      onAnswer?.(answer);
      return answer;
    });
  const action = { ...sending, run };
  const header = (
    <header class="line">
      <span class="badge warning">{t().activity[asked.kind]}</span>
      {asked.agent_id !== MAIN_AGENT && <span class="badge">{t().session.subagent}</span>}
      <span class="grow">{children}</span>
      <Ago time={asked.timestamp} />
    </header>
  );
  return asked.kind === 'approval' ? (
    <ApprovalForm asked={asked} header={header} action={action} />
  ) : (
    <QuestionForm asked={asked} header={header} action={action} />
  );
}
