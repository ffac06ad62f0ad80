/** Between what a person picks in a question's form and how the API words it. */

import type { Question } from '../../api/messages';
import type { Answer } from '../../api/resources';

export interface Choice {
  optionIds: string[];
  text: string;
}

export const NO_CHOICE: Choice = { optionIds: [], text: '' };

export function toAnswer(question: Question, choice: Choice): Answer {
  const [text, option_ids, [option_id]] = [choice.text.trim(), choice.optionIds, choice.optionIds];
  if (!option_id) return text ? { kind: 'other', text } : { kind: 'skipped' };
  if (!question.multi_select) return { kind: 'single', option_id };
  return text ? { kind: 'multi_with_other', option_ids, other_text: text } : { kind: 'multi', option_ids };
}

export function answerInWords(question: Question, answer?: Answer): string {
  const labels = (ids: string[]): string[] =>
    question.options.filter(({ id }) => ids.includes(id)).map(({ label }) => label);
  switch (answer?.kind) {
    case 'single':
      return labels([answer.option_id]).join(', ');
    case 'multi':
      return labels(answer.option_ids).join(', ');
    case 'multi_with_other':
      return [...labels(answer.option_ids), answer.other_text].join(', ');
    case 'other':
      return answer.text;
    default:
      return '';
  }
}
