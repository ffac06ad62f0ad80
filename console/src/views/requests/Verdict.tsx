import type { Interaction } from '../../api/messages';
import { t } from '../../i18n';

const TONES = {
  pending: 'warning',
  approved: '',
  answered: '',
  rejected: 'danger',
  dismissed: '',
  cancelled: '',
};

/** What became of a request, and whose answer that was. */
export function Verdict({ asked: { status, resolved_by: name } }: { asked: Interaction }) {
  const words = t().requests;
  return (
    <span class={`badge verdict ${TONES[status]}`}>
      {name ? words.by(words.states[status], name) : words.states[status]}
    </span>
  );
}
