import { useSignal } from '@preact/signals';
import { useId } from 'preact/hooks';
import type { Question, Questionnaire } from '../../api/messages';
import { interactions } from '../../api/rest';
import { t } from '../../i18n';
import { mayOperate } from '../../state/access';
import { type MapSignal, put } from '../../state/maps';
import { type Choice, NO_CHOICE, toAnswer } from './answers';
import { type FormProps, KeyedButton, RequestFrame } from './RequestFrame';

export function QuestionForm({ asked, header, action }: FormProps<Questionnaire>) {
  const [{ questions }, formId, words] = [asked.request, useId(), t().requests];
  const choices: MapSignal<Choice> = useSignal(new Map());
  /** The question that the number keys answer. */
  const current = useSignal(0);
  const choiceOf = ({ id }: Question): Choice => choices.value.get(id) ?? NO_CHOICE;

  const pick = (question: Question, optionId: string): void => {
    const { optionIds, text } = choiceOf(question);
    const toggled = optionIds.includes(optionId)
      ? optionIds.filter((id) => id !== optionId)
      : [...optionIds, optionId];
    put(
      choices,
      question.id,
      question.multi_select ? { optionIds: toggled, text } : { optionIds: [optionId], text: '' },
    );
    const place = questions.indexOf(question);
    current.value = question.multi_select ? place : Math.min(place + 1, questions.length - 1);
  };
  const write = (question: Question, text: string): void =>
    put(choices, question.id, { optionIds: question.multi_select ? choiceOf(question).optionIds : [], text });

  const answers = questions.map((question) => [question.id, toAnswer(question, choiceOf(question))] as const);
  const hasAnswer = answers.some(([, answer]) => answer.kind !== 'skipped');
  const submit = (): void => {
    if (hasAnswer) action.run(() => interactions.answer(asked, Object.fromEntries(answers)));
  };
  const dismiss = (): void => action.run(() => interactions.dismiss(asked));

  const keys = new Map([
    ['Enter', submit],
    ['d', dismiss],
  ]);
  const numbered = questions[current.value];
  for (const [place, { id }] of numbered?.options.entries() ?? []) {
    if (numbered) keys.set(String(place + 1), () => pick(numbered, id));
  }

  const controls = (
    <>
      <KeyedButton
        class="primary"
        hint="Enter"
        label={words.answer}
        disabled={!hasAnswer || action.isBusy.value}
      />
      <KeyedButton hint="D" label={words.dismiss} disabled={action.isBusy.value} onClick={dismiss} />
    </>
  );
  return (
    <RequestFrame
      label={questions[0]?.question ?? ''}
      onSubmit={submit}
      {...{ header, controls, action, keys }}
    >
      {questions.map((question, place) => (
        <fieldset
          key={question.id}
          disabled={!mayOperate.value}
          onFocusIn={() => {
            current.value = place;
          }}
        >
          <legend>{question.question}</legend>
          {question.options.map(({ id, label, description }, number) => (
            <label key={id} class="option" data-key={question === numbered ? number + 1 : undefined}>
              <input
                // Preact's types want one literal here.
                type={(question.multi_select ? 'checkbox' : 'radio') as 'radio'}
                name={`${formId}${question.id}`}
                checked={choiceOf(question).optionIds.includes(id)}
                onChange={() => pick(question, id)}
              />
              <span class="grow wrap">
                {label} <small>{description}</small>
              </span>
            </label>
          ))}
          <input
            type="text"
            aria-label={words.other}
            placeholder={words.other}
            value={choiceOf(question).text}
            onInput={(event) => write(question, event.currentTarget.value)}
          />
        </fieldset>
      ))}
    </RequestFrame>
  );
}
