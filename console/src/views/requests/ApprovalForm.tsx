import { useSignal } from '@preact/signals';
import type { Approval } from '../../api/messages';
import type { Decision } from '../../api/resources';
import { interactions } from '../../api/rest';
import { t } from '../../i18n';
import { useConnection } from '../../state/connection';
import type { Waiting } from '../../state/inbox';
import { spelledOut } from '../../text/printable';
import { Input } from '../../ui/fields';
import { CallDetails, subjectOf } from '../conversation/CallDetails';
import { type FormProps, KeyedButton, RequestFrame } from './RequestFrame';

export function ApprovalForm({ asked, header, action }: FormProps<Approval & Waiting>) {
  const { tool_name: tool, tool_input_display: display } = asked.request;
  const folder = useConnection().catalogue.sessions.value.get(asked.session_id)?.metadata.cwd;
  const [feedback, words] = [useSignal(''), t().requests];
  const decide = (decision: Decision) => (): void =>
    action.run(() =>
      interactions.decide(asked, { ...decision, feedback: feedback.value.trim() || undefined }),
    );

  const reject = decide({ decision: 'rejected' });
  const approve = { key: 'A', label: words.approve, act: decide({ decision: 'approved' }) };
  const always = {
    key: 'S',
    label: words.approveAlways,
    act: decide({ decision: 'approved', scope: 'session' }),
  };
  const options = display.kind === 'plan_review' ? (display.options ?? []) : [];
  const ways = options.map(({ label }, place) => ({
    key: String(place + 1),
    label,
    act: decide({ decision: 'approved', selected_label: label }),
  }));
  if (!ways.length) ways.push(...(display.kind === 'plan_review' ? [approve] : [approve, always]));
  const answers = [...ways, { key: 'R', label: words.reject, act: reject }];

  const controls = (
    <>
      {answers.map(({ key, label, act }, place) => (
        <KeyedButton
          key={key}
          hint={key}
          label={label}
          class={place ? '' : 'primary'}
          disabled={action.isBusy.value}
          onClick={act}
        />
      ))}
      <Input value={feedback} aria-label={words.feedback} placeholder={words.feedback} />
    </>
  );
  const subject = display.kind === 'command' ? display.description : subjectOf(display, folder);
  return (
    <RequestFrame
      label={asked.request.action}
      keys={new Map(answers.map(({ key, act }) => [key.toLowerCase(), act]))}
      onSubmit={() => feedback.value.trim() && reject()}
      {...{ header, controls, action }}
    >
      <p class="request-title">
        <strong>{tool}</strong> {spelledOut(subject ?? '')}
      </p>
      <div class="inset">
        <CallDetails display={display} input={asked.input} isForReview />
      </div>
      {display.kind === 'command' && display.cwd !== folder && (
        <p class="note">{words.inFolder(spelledOut(display.cwd))}</p>
      )}
      {options.map(({ label, description }) => (
        <p key={label} class="note">
          <strong>{label}</strong> {description}
        </p>
      ))}
    </RequestFrame>
  );
}
