import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { MAIN_AGENT } from '../../api/messages';
import { t } from '../../i18n';
import { useConnection } from '../../state/connection';
import { keyOf, type Waiting } from '../../state/inbox';
import { Ago } from '../../ui/controls';
import { type Action, useAction } from '../../ui/hooks';
import { ApprovalForm } from './ApprovalForm';
import { noteShift } from './guards';
import { QuestionForm } from './QuestionForm';

interface Props {
  asked: Waiting;
  onAnswer?(sending: Promise<unknown>): void;
  children?: ComponentChildren;
}

/** An approval or a question that waits. Its keys work while the focus is in it. */
export function RequestCard({ asked, onAnswer, children }: Props) {
  const [sending, { inbox }, isOwnAnswer] = [useAction(), useConnection(), useRef(false)];
  useLayoutEffect(
    () => () => {
      const isSettled = !inbox.waiting.peek().some((other) => keyOf(other) === keyOf(asked));
      if (isSettled && !isOwnAnswer.current) noteShift();
    },
    [],
  );
  const run: Action['run'] = (work) =>
    sending.run(() => {
      isOwnAnswer.current = true;
      const answer = work();
      answer.catch(() => {
        isOwnAnswer.current = false;
      });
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
